# Four instances, level across two of the three zones. Job files may be TOML, YAML or JSON.
#
#   bidwell plan config/examples/spread.yaml
#   bidwell run config/examples/spread.yaml
#   bidwell scale spread 5    # on three cells the fifth has to wait, and this says why

name: spread
count: 4
command: [sh, -c, 'echo "$GREETING from $BIDWELL_ZONE"; exec sleep infinity']
env:
  GREETING: Hello

# Hard rules. `bidwell cells --attributes` lists what a constraint can test.
constraints:
  - zone in [z0, z1]
  - os == linux
max_per_cell: 2

# A preference, among the cells that pass the rules. Any attribute will do, such as a rack.
policy: spread
spread_by: zone

resources:
  cpu: 0.05
  memory: 16MiB
