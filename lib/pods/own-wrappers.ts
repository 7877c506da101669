// Inside a pod, finds the wrappers of the container that `kubectl exec` has entered. Containers may share a graveyard,
// and each answers only for itself, so that no wrapper is asked twice.
import { hostname } from 'node:os';
import * as v from 'valibot';
import { readSettings } from '../config/settings.js';
import { findGroup } from '../graveyard/entry-point.js';
import { Layout } from '../graveyard/format/layout.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { readJson } from '../inject/json.js';
import { expand } from '../inject/kubernetes/variables.js';
import { Failure, UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { Environment } from '../values/basic.js';

const OPTIONS = ['name', 'graveyard', 'run-id'] as const;
const IN_POD = v.object({
  flags: v.record(v.picklist(OPTIONS), v.array(v.string())),
  isGroup: v.boolean(),
  /** The instances that another container has answered for. */
  taken: v.array(v.string()),
});

interface OwnWrappers {
  layout: Layout;
  all: PeerTracker[];
  /** All but the replicas in other pods, which may share the graveyard. */
  local: PeerTracker[];
  own: PeerTracker[];
}

/** `json` is the value of `--in-pod`. There is one result for the container's wrapper, and one for a group of `up`. */
export async function findOwnWrappers(json: string, env: Environment): Promise<OwnWrappers[]> {
  const { flags, isGroup, taken } = readJson('--in-pod', IN_POD, Buffer.from(json));
  const expanded = Object.entries(flags).map(
    ([option, texts]) => [option, texts.map((text) => expand(text, (variable) => env[variable]))] as const,
  );
  const { settings, problems } = readSettings(Object.fromEntries(expanded), env, OPTIONS);
  if (problems[0]) throw new UsageError(problems[0].message);
  const name = isGroup ? undefined : settings.name;
  const group = isGroup && flags.graveyard ? settings.graveyard : await findGroup(env);
  if (isGroup && group === undefined)
    throw new Failure('the graveyard of its `epitaph up` cannot be found: start that with --graveyard', 1);
  return Promise.all([
    ...(name === undefined ? [] : [read(new Layout(settings.graveyard, settings['run-id']), taken, name)]),
    ...(group === undefined ? [] : [read(new Layout(group, undefined), taken)]),
  ]);
}

export function instancesOf(found: readonly OwnWrappers[]): string[] {
  return found.flatMap(({ own }) => own.flatMap(({ tombstone }) => tombstone?.Instance ?? []));
}

async function read(layout: Layout, taken: readonly string[], name?: string): Promise<OwnWrappers> {
  const watch = new PeerWatch({ layout, log: createLog() });
  if (name !== undefined) watch.follow([name]);
  await watch.discover(layout.names().sort());
  await watch.resync();
  const all = [...watch.trackers.values()];
  const local = all.filter(({ tombstone }) => tombstone && (tombstone.Host ?? hostname()) === hostname());
  const candidates = name === undefined ? local : watch.addressees([name]);
  const isOwn = (tracker: PeerTracker): boolean =>
    !tracker.tombstone || (local.includes(tracker) && !taken.includes(tracker.tombstone.Instance ?? ''));
  return { layout, all, local, own: candidates.filter(isOwn) };
}
