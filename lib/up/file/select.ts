// `up FILE NAME...` runs part of a file. The roles are changed so that the group ends when the named processes have ended.
import { configOf } from '../../config/config.js';
import { awaitsEnd, peerDependency, peerNames, reachableFrom } from '../../config/dependencies.js';
import type { Policy } from '../../config/policy.js';
import type { Entry } from '../../documents/field.js';
import { type Plan, type ProcessPlan, readingOf } from '../plan.js';
import { checkAskedNames, planProcesses, type Refuse } from './check-plan.js';

type Policies = ReadonlyMap<string, Policy>;

interface ProcessSource {
  file: string;
  entries: readonly Entry[];
  read: (entry: Entry, isLeftOut: boolean) => Promise<ProcessPlan>;
  refuse: Refuse;
}

/** `outline` is the plan of the whole file, with no processes yet. */
export async function selectPlan(only: readonly string[], outline: Plan, source: ProcessSource): Promise<Plan> {
  const { file, read, refuse } = source;
  const entries = new Map(source.entries.map((entry) => [entry.name, entry]));
  const names = [...entries.keys()];
  checkAskedNames(only, names, file);
  const named = names.filter((name) => only.includes(name) && !outline.setup.includes(name));
  const steps = named.length > 0 ? Infinity : outline.setup.findLastIndex((step) => only.includes(step)) + 1;
  const setup = outline.setup.slice(0, steps);

  // A dependency may be written with a variable, so what a process needs is known only once it is read.
  const needed = new Set([...setup, ...named]);
  const kept = new Map<string, ProcessPlan>();
  for (const name of needed) {
    const entry = entries.get(name);
    // The check of the whole plan reports a dependency that is not there.
    if (!entry) continue;
    const process = await read(entry, false);
    kept.set(name, process);
    const { birth, vital } = configOf(readingOf(process, outline), {}).policy;
    for (const peer of peerNames([...birth, ...vital])) needed.add(peer);
  }
  const all: ProcessPlan[] = [];
  for (const [name, entry] of entries) all.push(kept.get(name) ?? (await read(entry, true)));
  const wrappers = planProcesses({ ...outline, processes: all }, refuse);
  const policies = new Map(wrappers.map(({ unit, policy }) => [unit.name, policy]));

  const processes = all.filter(({ name }) => needed.has(name));
  const keystones = chooseKeystones(named, [...needed], outline, policies);
  // Keystones wait for every sidecar, so the list of sidecars ends at the first that has become a keystone or does not run.
  const end = outline.sidecars.findIndex((name) => keystones.includes(name) || !needed.has(name));
  const sidecars = outline.sidecars.slice(0, end < 0 ? Infinity : end);
  const plan = { ...outline, setup, keystones, sidecars, processes };
  for (const process of processes) adjustSettings(process, plan, outline, policies);
  return plan;
}

/** The named keystones; or else the named processes with no role; or else the named sidecars. */
function chooseKeystones(
  named: string[],
  needed: string[],
  { keystones, sidecars }: Plan,
  policies: Policies,
): string[] {
  const ranks = [named.filter((name) => keystones.includes(name)), named.filter((name) => !sidecars.includes(name))];
  const chosen = ranks.find((names) => names.length > 0) ?? named;
  // A worker that waits for the end of the only keystone, a migration, would be stopped before it ran.
  const awaitsEndOf = (name: string, peer: string): boolean =>
    peerNames(policies.get(name)?.birth.filter(awaitsEnd) ?? []).includes(peer);
  const followers = new Map(needed.map((peer) => [peer, needed.filter((name) => awaitsEndOf(name, peer))]));
  return [...reachableFrom(followers, chosen)];
}

function adjustSettings({ name, settings }: ProcessPlan, plan: Plan, outline: Plan, policies: Policies): void {
  if (plan.setup.includes(name)) return;
  if (!plan.keystones.includes(name)) delete settings['release-on'];

  // The process still waits for the sidecars of the file that this plan no longer lists as sidecars.
  const formerSidecars = outline.sidecars.filter((sidecar) => !plan.sidecars.includes(sidecar));
  const waits = peerNames(policies.get(name)?.birth ?? [])
    .filter((peer) => formerSidecars.includes(peer))
    .map((peer) => peerDependency(peer, 'ready'));
  if (waits.length > 0) settings['birth-deps'] = [...waits, ...(settings['birth-deps'] ?? [])];

  const runs = (peer: string): boolean => plan.processes.some((process) => process.name === peer);
  const deaths = (settings['death-deps'] ?? []).filter((dependency) => peerNames([dependency]).every(runs));
  if (deaths.length > 0) settings['death-deps'] = deaths;
  else delete settings['death-deps'];
}
