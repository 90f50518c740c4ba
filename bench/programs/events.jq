# Writes events as JSON, parses them again, and groups and reshapes them.
[range(25000) | {id: ., user: "user-\(. * 7919 % 2003)", tags: [range(. % 5) | "tag-\(.)"], cost: {net: (. % 97)}}]
| tojson | fromjson
| group_by(.user)
| map({user: .[0].user, total: (map(.cost.net) | add), tags: (map(.tags[]) | unique)})
| [length, (map(.total) | add), (tojson | length)]
