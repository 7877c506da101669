import { type Pick, pickerFor } from '../random.js';

/** A pod that has to end, whatever its faults. */
export interface Plan {
  restartPolicy: 'Never' | 'OnFailure';
  containers: Container[];
  faults: Fault[];
}

export interface Container {
  name: string;
  isWork: boolean;
  /** Nothing entitles it to stop its child while the work runs. */
  outlivesWork: boolean;
  launchAfterMs: number;
  /** The wrapper's options, as `EPITAPH_*` variables without the prefix. */
  options: Record<string, string>;
  /** The variables that child.sh reads. */
  child: Record<'FIRST' | 'LATER' | 'ON_TERM' | 'DRAIN' | 'WARM_UP' | 'DESCENDANT', string>;
}

export interface Fault {
  /** `delete` sends TERM to the whole pod. `supervisor` is a KILL of the target's supervisor alone. */
  kind: 'KILL' | 'TERM' | 'delete' | 'supervisor';
  target: string;
  /** What the target, or the job, has to do first. Only after `launches` can the target be without a tombstone. */
  when: 'launches' | 'appears' | 'starts' | 'exits' | 'job starts';
  afterMs: number;
}

const FOR_EVER = '999 0';

export function planPod(seed: number): Plan {
  const pick = pickerFor(seed);
  const restartPolicy = pick('Never', 'Never', 'OnFailure');
  const hasRoles = restartPolicy === 'OnFailure' || pick(true, true, false);
  const work = ['job', 'upload'].slice(0, pick(1, 1, 2));
  const helpers = ['a', 'b', 'c', 'd', 'e'].slice(0, pick(3, 4, 5, 6) - work.length);
  const sidecars = helpers.slice(0, helpers.length - pick(0, 0, 1));
  const faults = Array.from({ length: pick(0, 1, 1, 2, 3) }, () => planFault(pick, pick(work, helpers)));

  const isKilledEarly = (name: string): boolean =>
    faults.some(({ kind, target, when }) => kind === 'KILL' && when === 'launches' && target === name);
  // A timeout would hide a hang, so a pod has one only where a peer may never come. Nobody can tell a wrapper that was
  // killed before its first tombstone from one that is late.
  const isWorkUnseen = restartPolicy === 'Never' && work.some(isKilledEarly);
  const mayWaitInVain = restartPolicy === 'OnFailure' || [...work, ...helpers].some(isKilledEarly);
  const shared = {
    BIRTH_TIMEOUT: mayWaitInVain ? '3s' : 'never',
    ...(hasRoles && { KEYSTONES: work.join(), SIDECARS: sidecars.join() }),
    ...(restartPolicy === 'OnFailure' && { RELEASE_ON: 'success' }),
  };

  const planWork = (name: string): Container => {
    const needs = [...(hasRoles ? [] : sidecars), ...(name === 'job' ? [] : pick([], ['job:succeeded']))];
    const seconds = pick('0', '0.1', '0.5', '1');
    const options = { ...shared, BIRTH_DEPS: needs.join(), VITAL_DEPS: pick('', sidecars.join()) };
    const runs = { FIRST: `${seconds} ${pick(0, 0, 0, 3)}`, LATER: `${seconds} 0` };
    return { name, isWork: true, outlivesWork: false, ...planProcess(pick, options, runs) };
  };
  const planHelper = (name: string): Container => {
    const getsLoneTerm = faults.some(({ kind, target }) => kind === 'TERM' && target === name);
    const options = {
      ...shared,
      ...(!hasRoles && { DEATH_DEPS: work.join(), DEATH_MODE: 'all', ON_TERM: 'hold' }),
      APPEAR_TIMEOUT: isWorkUnseen ? '3s' : 'never',
      HOLD_TIMEOUT: getsLoneTerm ? '1s' : 'never',
      STOP_DELAY: pick('0', '0', '0', '100ms'),
      RESTART: pick('no', 'no', 'on-failure'),
    };
    const runs = { FIRST: pick(...Array<string>(8).fill(FOR_EVER), '0.1 3', '0.1 0'), LATER: FOR_EVER };
    const outlivesWork = (!hasRoles || sidecars.includes(name)) && !getsLoneTerm && !isWorkUnseen;
    return { name, isWork: false, outlivesWork, ...planProcess(pick, options, runs) };
  };
  const containers = [...work.map(planWork), ...helpers.map(planHelper)];
  const lostSupervisors = Array.from({ length: pick(0, 1, 2, 3) }, (): Fault => ({
    ...planFault(pick, pick(work, helpers)),
    kind: 'supervisor',
  }));
  return { restartPolicy, containers, faults: [...faults, ...lostSupervisors] };
}

function planFault(pick: Pick, targets: string[]): Fault {
  const when = pick('launches', 'appears', 'starts', 'exits', 'job starts', 'job starts');
  return {
    kind: pick('KILL', 'KILL', 'KILL', 'KILL', 'TERM', 'TERM', 'delete'),
    target: pick(...targets),
    when,
    afterMs: when === 'exits' ? 0 : pick(0, 5, 20, 50, 100, 200),
  };
}

function planProcess(
  pick: Pick,
  options: Record<string, string>,
  runs: Record<'FIRST' | 'LATER', string>,
): Omit<Container, 'name' | 'isWork' | 'outlivesWork'> {
  const child = {
    ...runs,
    // A child that exits 0 when it is stopped is what makes a false success possible.
    ON_TERM: pick('0', '0', '0', '143', '143', 'ignore'),
    DRAIN: pick('0', '0', '0.1'),
    WARM_UP: pick('0', '0', '0.05'),
    DESCENDANT: pick('none', 'none', 'none', 'none', 'none', 'orphan', 'orphan', 'daemon', 'filter'),
  };
  const needsKill = child.ON_TERM === 'ignore' || child.DESCENDANT === 'daemon';
  return {
    launchAfterMs: pick(0, 0, 0, 20, 100, 400),
    options: { ...options, GRACE_PERIOD: needsKill ? '300ms' : '20s' },
    child,
  };
}
