// A wrapper costs memory and needs the unit's command, so a unit gets one only if something calls for it.
import { awaitsEnd, peerNames, reachableFrom } from '../config/dependencies.js';
import type { OptionName } from '../config/options.js';
import type { Group, Unit } from './unit.js';

/** These only tune what another option asks for. */
const TUNING: readonly OptionName[] = [
  ...(['name', 'keystones', 'sidecars', 'graveyard', 'run-id', 'replicas', 'release-on', 'linger'] as const),
  ...(['one-off', 'order', 'restart-delay'] as const),
  ...(['birth-timeout', 'on-birth-timeout', 'ready', 'health-interval', 'health-failures', 'on-unhealthy'] as const),
  ...(['death-mode', 'appear-timeout', 'grace-period', 'hold-timeout', 'max-restarts', 'platform-restart'] as const),
  ...(['action-timeout', 'pod-name', 'namespace', 'istio-status', 'log-level', 'log-format'] as const),
];
/** The platform does what these options ask for, if it manages the unit. */
const MANAGED: readonly OptionName[] = ['restart', 'forgive', 'on-term'];

/** Chooses the units that have an option that needs a wrapper, the units in `others`, and every unit that these watch. */
export function chooseWrapped(group: Group, others: readonly string[]): Set<string> {
  const asking = group.units.filter((unit) => needsWrapper(unit) || (!unit.isManaged && isReleasedByRole(unit, group)));
  const watched = new Map(group.units.map((unit) => [unit.name, watchedBy(unit, group)]));
  return reachableFrom(watched, [...asking.map(({ name }) => name), ...others]);
}

/** Whether the unit's wrapper stops it after the keystones. A managed unit needs that only for a stop delay. */
export function isReleasedByRole({ role, isManaged, given: { settings } }: Unit, { releaseOn }: Group): boolean {
  if (releaseOn === 'never' || role === undefined || role === 'keystone') return false;
  return !isManaged || (settings['stop-delay'] !== 0 && settings['death-deps'].length === 0);
}

/** The units that must end before this one can start, whether it waits for them directly or through others. */
export function endsBefore({ name }: Unit, units: readonly Unit[]): string[] {
  const births = new Map(units.map((unit) => [unit.name, unit.given.settings['birth-deps']]));
  const awaited = reachableFrom(new Map([...births].map(([one, birth]) => [one, peerNames(birth)])), [name]);
  return [...awaited].flatMap((one) => peerNames(births.get(one)?.filter(awaitsEnd) ?? []));
}

/** Keeps the order of the items, but puts each one after those that `before` gives for it. These are included too. */
export function inStartOrder<Item>(items: readonly Item[], before: (item: Item) => readonly Item[]): Item[] {
  const seen = new Set<Item>();
  const place = (item: Item): Item[] => {
    if (seen.has(item)) return [];
    seen.add(item);
    return [...before(item).flatMap(place), item];
  };
  return items.flatMap(place);
}

function needsWrapper({ asks, isManaged }: Unit): boolean {
  return asks.some((option) => !TUNING.includes(option) && !(isManaged && MANAGED.includes(option)));
}

function watchedBy(unit: Unit, group: Group): string[] {
  const { settings } = unit.given;
  // Of the keystones that share a mesh, the last to end tells it to quit.
  const followsKeystones = isReleasedByRole(unit, group) || (unit.role === 'keystone' && settings.preset.length > 0);
  const isWatched = ({ role, isManaged }: Unit): boolean =>
    (followsKeystones && role === 'keystone') ||
    (settings['on-peer-exit'].length > 0 && (role !== undefined || !isManaged));
  return [
    ...peerNames([...settings['birth-deps'], ...settings['death-deps'], ...settings['vital-deps']]),
    ...group.units.filter(isWatched).map(({ name }) => name),
  ];
}

/** s6-overlay and systemd run only as PID 1. This is a guess, since another program may have one of their paths. */
export function mayNeedPid1(program: string): boolean {
  return /^(\/init|(\/usr)?\/sbin\/init|(.*\/)?systemd)$/.test(program);
}
