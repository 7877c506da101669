# yaml-language-server: $schema=../../schema/up.schema.json
#
# The clock would run for ever. It starts first, and is stopped when the job has ended.
keystones: [job]
sidecars: [clock]

processes:
  clock:
    command: [sh, -c, 'while date +%T; do sleep 1; done']
  job:
    command: [sh, -c, 'sleep 2; echo "built version $VERSION"']
    env:
      VERSION: 1.10
