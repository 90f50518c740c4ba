# Groups orders by customer and renders a statement for each.
require 'zlib'

random = Random.new(1)
checksum = 0
3.times do
  orders = Array.new(15_000) do |id|
    { id: id, customer: "customer-#{random.rand(3000)}", note: 'note ' * random.rand(200),
      prices: Array.new(random.rand(1..12)) { random.rand(10_000) } }
  end
  orders.group_by { |order| order[:customer] }.sort_by(&:first).each do |customer, own|
    lines = own.map { |order| "#{order[:id]}: #{order[:prices].sort.join(', ')} #{order[:note].upcase}" }
    checksum = Zlib.crc32("#{customer}\n#{lines.join("\n")}", checksum)
  end
end
puts checksum
