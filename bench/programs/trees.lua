-- Builds expression trees, rewrites them and prints them, keeping the latest few hundred.
math.randomseed(1)

local function build(depth)
  if depth == 0 then return { value = math.random(1000) } end
  return { operator = math.random(2) == 1 and "+" or "*", build(depth - 1), build(math.random(0, depth - 1)) }
end

local function mirror(node)
  if node.value then return { value = node.value + 1 } end
  return { operator = node.operator, mirror(node[2]), mirror(node[1]) }
end

local function show(node)
  if node.value then return tostring(node.value) end
  return "(" .. show(node[1]) .. " " .. node.operator .. " " .. show(node[2]) .. ")"
end

local recent, length = {}, 0
for round = 1, 2000 do
  local tree = mirror(build(12))
  recent[round % 400 + 1] = tree
  length = length + #show(tree)
end
print(length)
