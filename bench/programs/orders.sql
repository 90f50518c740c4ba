-- Loads, indexes, updates and queries an in-memory database.
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, amount INTEGER, details TEXT);
INSERT INTO orders
SELECT value, 'customer-' || (value * 7919 % 9001), value * 31 % 1000,
       json_object('item', value * 13 % 500, 'note', printf('%.*c', value * 17 % 200, 'x'))
FROM generate_series(1, 100000);
CREATE INDEX by_customer ON orders(customer, amount);
UPDATE orders SET details = json_set(details, '$.paid', amount) WHERE id % 3 = 0;
DELETE FROM orders WHERE id % 7 = 0;
SELECT count(*), sum(length(items)) FROM (
  SELECT group_concat(json_extract(details, '$.item')) AS items FROM orders GROUP BY customer);
SELECT sum(place) FROM (
  SELECT rank() OVER (PARTITION BY customer ORDER BY amount) AS place FROM orders);
SELECT count(DISTINCT upper(details)) FROM orders;
