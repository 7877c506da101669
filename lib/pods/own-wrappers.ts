// Inside a pod, finds the wrappers of the container that `kubectl exec` has entered. Containers may share a graveyard,
// and each answers only for itself, so that no wrapper is asked twice.
import { hostname } from 'node:os';
import * as v from 'valibot';
import { readSettings } from '../config/settings.js';
import { Layout } from '../graveyard/format/layout.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { readJson } from '../inject/json.js';
import { expand } from '../inject/kubernetes/variables.js';
import { UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { findGroup } from '../graveyard/entry-point.js';
import type { Environment } from '../values/basic.js';

const OPTIONS = ['name', 'graveyard', 'run-id'] as const;
const FLAGS = v.record(v.picklist(OPTIONS), v.array(v.string()));

export interface OwnWrappers {
  layout: Layout;
  watch: PeerWatch;
  own: PeerTracker[];
}

/** `json` has the flags of the container's command. There is one result for its wrapper, and one for a group of `up`. */
export async function findOwnWrappers(json: string, env: Environment): Promise<OwnWrappers[]> {
  const flags = Object.entries(readJson('--in-pod', FLAGS, Buffer.from(json))).map(
    ([option, texts]) => [option, texts.map((text) => expand(text, (variable) => env[variable]))] as const,
  );
  const { settings, problems } = readSettings(Object.fromEntries(flags), env, OPTIONS);
  if (problems[0]) throw new UsageError(problems[0].message);
  const group = await findGroup(env);
  return Promise.all([
    ...(settings.name === undefined ? [] : [named(new Layout(settings.graveyard, settings['run-id']), settings.name)]),
    ...(group === undefined ? [] : [all(new Layout(group, undefined))]),
  ]);
}

async function named(layout: Layout, name: string): Promise<OwnWrappers> {
  const watch = new PeerWatch({ layout, log: createLog() });
  watch.follow([name]);
  await watch.resync();
  // Replicas in other pods may share the graveyard.
  const own = watch.addressees([name]).filter(({ tombstone }) => (tombstone?.Host ?? hostname()) === hostname());
  return { layout, watch, own };
}

async function all(layout: Layout): Promise<OwnWrappers> {
  const watch = new PeerWatch({ layout, log: createLog() });
  await watch.discover(layout.names().sort());
  await watch.resync();
  return { layout, watch, own: [...watch.trackers.values()] };
}
