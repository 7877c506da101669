// A stand-in for kubectl. Each pod is a folder with a graveyard, and `exec` runs the command here, with that graveyard.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { actor, createPod, epitaph } from './pod.js';

const SCRIPT = `#!/bin/sh
cd "$(dirname "$0")"
echo "$*" >>calls
while [ "$1" != get ] && [ "$1" != exec ]; do shift; done
if [ "$1" = get ]; then
  cat pods.json
  [ ! -e next.json ] || mv next.json pods.json
  exit
fi
shift
[ "$1" != -i ] || shift
pod=$1
shift 4
[ ! -e "$pod/exec" ] || . "./$pod/exec"
echo $$ >"$pod/pid"
export EPITAPH_GRAVEYARD="$PWD/$pod" POD="$pod"
[ "$1" = /epitaph/epitaph ] || [ "$1" = epitaph ] || { echo "error: $1 not found" >&2; exit 1; }
shift
exec ${epitaph.map((word) => `'${word}'`).join(' ')} "$@"
`;

/** A container as `inject` would have wrapped it. */
export const wrapped = (name, flags = []) => ({
  name,
  command: ['/epitaph/epitaph', `--name=${name}`, ...flags, '--', 'serve'],
});

export function podSpec(name, containers, { metadata = {}, status = {}, ...spec } = {}) {
  const containerStatuses = containers.map((container) => ({ name: container.name, state: { running: {} } }));
  return {
    metadata: { name, namespace: 'shop', uid: `uid-${name}`, ...metadata },
    spec: { containers, ...spec },
    status: { phase: 'Running', containerStatuses, ...status },
  };
}

export function createCluster(t) {
  const host = createPod(t);
  const path = (...parts) => join(host.dir, ...parts);
  writeFileSync(path('kubectl'), SCRIPT, { mode: 0o755 });
  const env = { PATH: `${host.dir}:${process.env.PATH}` };
  return {
    host,
    path,
    /** With `file` next.json, this is the list from the second `get` on. */
    list(items, file = 'pods.json') {
      for (const { metadata } of items) mkdirSync(path(metadata.name), { recursive: true });
      writeFileSync(path(file), JSON.stringify({ kind: 'List', items }));
    },
    /** Shell code that each `exec` in this pod runs first. */
    beforeExec: (pod, code) => writeFileSync(path(pod, 'exec'), code),
    async wrap(pod, name, flags, command = actor('TERM=143')) {
      const wrapper = host.wrap(name, flags, command, { env: { EPITAPH_GRAVEYARD: path(pod), POD: pod } });
      await wrapper.prints('up\n');
      return wrapper;
    },
    start: (args) => host.start([args[0], '--selector', 'app=db', ...args.slice(1)], { env }),
    calls: () => (existsSync(path('calls')) ? readFileSync(path('calls'), 'utf8').trim().split('\n') : []),
  };
}
