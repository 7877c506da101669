// To the kubelet a container has started once its wrapper has. While the wrapper waits, it must be neither Ready nor killed.
import { awaitsEnd } from '../../config/dependencies.js';
import { OPTIONS } from '../../config/options.js';
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import type { Field } from './field.js';
import { allowanceOf, HANDLER_KINDS, int32, periodOf, thresholdOf } from './handlers.js';
import type { Member } from './member.js';
import { escapeReferences } from './variables.js';

/** A readiness probe starts only when the startup probe has passed, so one that we copy asks often. */
const COPIED_PERIOD_SECONDS = 2;
/** A probe cannot be told to go on for ever. */
const ENDLESS_WAIT_SECONDS = 30 * 24 * 3600;
/** Each attempt of our own probe starts a process, so it waits this long for the command. */
const ATTEMPT_SECONDS = 60;

export function coverWait(wrapper: PlannedWrapper<Member>, executable: string): Edit[] {
  const { unit, policy } = wrapper;
  if (policy.birth.length === 0) return [];
  const { birthTimeout } = policy;
  const isEndless = birthTimeout === 'never' || (policy.birthTimeoutPauses && policy.birth.some(awaitsEnd));
  const wait = isEndless ? ENDLESS_WAIT_SECONDS : Math.min(birthTimeout / 1000, ENDLESS_WAIT_SECONDS);
  const [startup, liveness, readiness] = ['startupProbe', 'livenessProbe', 'readinessProbe'].map((key) =>
    unit.value.get(key),
  ) as [Field, Field, Field];
  const set = ({ path }: Field, value: Mapping[string]): Edit => ({ op: 'set', path, value });
  if (!startup.isEmpty) {
    return [set(startup.get('failureThreshold'), int32(thresholdOf(startup) + wait / periodOf(startup)))];
  }
  const delay = liveness.get('initialDelaySeconds');
  if (unit.isManaged) {
    // A startup probe would hold up every container after this one.
    return [
      ...(liveness.isEmpty ? [] : [set(delay, int32((delay.number() ?? 0) + wait))]),
      ...(readiness.isEmpty ? [set(readiness, hasStarted(wrapper, executable, ATTEMPT_SECONDS))] : []),
    ];
  }
  // An initial delay counts from the wrapper's start, so the command gets that time from a startup probe instead.
  return [set(startup, delay.number() ? copyOf(liveness, wait) : hasStarted(wrapper, executable, 1))];
}

/** The wrapper has a timeout of its own, so this probe never gives up. */
function hasStarted({ unit, settings }: PlannedWrapper, executable: string, period: number): Mapping {
  const { graveyard, 'run-id': runId } = settings;
  const words = [
    ...[executable, 'wait', `${unit.name}:started`, `--timeout=${ATTEMPT_SECONDS}s`],
    ...(graveyard === OPTIONS.graveyard.default ? [] : [`--graveyard=${graveyard}`]),
    ...(runId ? [`--run-id=${runId}`] : []),
  ];
  return {
    exec: { command: words.map(escapeReferences) },
    periodSeconds: int32(period),
    timeoutSeconds: int32(2 * ATTEMPT_SECONDS),
    failureThreshold: int32(ENDLESS_WAIT_SECONDS),
  };
}

function copyOf(liveness: Field, wait: number): Mapping {
  const kept = [...HANDLER_KINDS, 'timeoutSeconds', 'terminationGracePeriodSeconds'].map((key) => liveness.get(key));
  const period = Math.min(periodOf(liveness), COPIED_PERIOD_SECONDS);
  return {
    ...Object.fromEntries(kept.filter(({ isEmpty }) => !isEmpty).map((field) => [field.step, field.toData()])),
    periodSeconds: int32(period),
    failureThreshold: int32((wait + allowanceOf(liveness)) / period),
  };
}
