-- Builds, indexes, changes and sorts a table in memory, with sorter threads.
PRAGMA threads = 4;
CREATE TABLE item AS
  WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 100000)
  SELECT n, n * 7919 % 1009 AS kind, printf('%.*c', n % 300, 'x') || n AS label FROM counter;
CREATE INDEX by_label ON item(label);
DELETE FROM item WHERE kind % 3 = 0;
UPDATE item SET label = label || label WHERE kind % 5 = 0;
VACUUM;
SELECT kind, count(*), length(group_concat(label)) FROM item GROUP BY kind ORDER BY 3 DESC, 1 LIMIT 20;
PRAGMA integrity_check;
