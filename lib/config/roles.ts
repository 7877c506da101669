import { formatDuration } from '../log/text.js';
import { awaitsEnd, type Condition, type Dependency, gone, type Leaf, peerDependency } from './dependencies.js';
import type { Settings } from './options.js';
import { conflict, type Problem, type Reading } from './settings.js';

export type Role = 'keystone' | 'sidecar' | 'unlisted';

/** The dependencies that a wrapper's place in the two lists stands for. */
interface RolePlan {
  role: Role;
  birth: Dependency[];
  release: Condition | undefined;
  /** The wrappers that must be gone before this one stops. */
  outlives: Leaf[];
}

export function planRole(settings: Settings, dependents: readonly string[] = []): RolePlan | undefined {
  const { name, keystones, sidecars } = settings;
  if (name === undefined || keystones.length === 0) return undefined;
  const ready = (peers: string[]): Dependency[] =>
    settings.order === 'platform' ? [] : peers.map((peer) => peerDependency(peer, 'ready'));
  if (keystones.includes(name))
    return {
      role: 'keystone',
      // rule: keystones wait for sidecars
      birth: ready(sidecars),
      release: undefined,
      outlives: [],
    };

  // A keystone that ended may have been started again, so it has to be gone as well.
  // rule: a keystone that came back counts
  const outlives: Leaf[] = keystones.map(gone);
  const after = (peer: string): Leaf => ({ ...gone(peer), onlyOrders: true });
  const place = sidecars.indexOf(name);
  if (place >= 0) {
    const earlier = sidecars.slice(0, place);
    // rule: a sidecar outlives later ones
    const later = sidecars.slice(place + 1);
    // The next sidecar in the list usually ends last of the later ones, so it is the only one that is followed.
    outlives.push(...later.slice(0, 1).map(after), { kind: 'helpers-gone', label: 'helpers:exited', earlier, later });
  }
  const ended = keystones.map((keystone): Leaf =>
    settings['release-on'] === 'success'
      ? { kind: 'exit-zero', label: `${keystone}:exited with 0`, name: keystone }
      : { ...peerDependency(keystone, 'exited'), skipsRetried: true },
  );
  return {
    role: place >= 0 ? 'sidecar' : 'unlisted',
    birth: ready(place >= 0 ? sidecars.slice(0, place).slice(-1) : sidecars),
    release:
      settings['release-on'] === 'never'
        ? undefined
        : { kind: 'all', of: [...ended, ...outlives, ...dependents.map(after)] },
    outlives,
  };
}

export function roleProblems(reading: Reading): Problem[] {
  const { settings, spell } = reading;
  const { name, keystones, sidecars, linger } = settings;
  if (keystones.length === 0) {
    const expected = `${spell('keystones')} as well, to say whom the sidecars serve`;
    if (sidecars.length > 0) return [conflict(reading, 'sidecars', sidecars.join(','), expected)];
    if (linger === 0) return [];
    const roles = `${spell('keystones')} and ${spell('sidecars')} as well, since it is a keystone's wait for its sidecars`;
    return [conflict(reading, 'linger', linger === 'never' ? linger : formatDuration(linger), roles)];
  }
  if (name === undefined) {
    const expected = '--name as well, by which this wrapper finds its role';
    return [conflict(reading, 'keystones', keystones.join(','), expected)];
  }
  const listedTwice = sidecars
    .filter((sidecar, place) => keystones.includes(sidecar) || sidecars.indexOf(sidecar) < place)
    .map((sidecar) => conflict(reading, 'sidecars', sidecar, 'each name once, as a keystone or as a sidecar'));
  const awaited = settings['birth-deps'].flatMap((dependency) =>
    dependency.kind === 'peer' && keystones.includes(dependency.name) && awaitsEnd(dependency) ? [dependency] : [],
  );
  // A worker may wait for the migration while the app still runs. A sidecar may not: the keystones wait for it.
  const isStuck =
    sidecars.includes(name) || keystones.every((keystone) => awaited.some((one) => one.name === keystone));
  const releasedTooSoon = (isStuck && !keystones.includes(name) ? awaited : []).map(({ label }) =>
    conflict(reading, 'birth-deps', label, `${name} among the keystones, or it would be stopped before it ran`),
  );
  return [...listedTwice, ...releasedTooSoon];
}
