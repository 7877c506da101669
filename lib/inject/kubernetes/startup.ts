// To the kubelet a container has started once its wrapper has, so probes and postStart hooks begin during the wait.
import { awaitsEnd } from '../../config/dependencies.js';
import type { Policy } from '../../config/policy.js';
import { Bare, type Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { Warn } from './field.js';
import { HANDLER_KINDS } from './handlers.js';
import { allowanceOf, periodOf, thresholdOf } from './readiness.js';
import type { Container, Workload } from './workloads.js';

const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';
/** A readiness probe starts only when the startup probe has passed, so one that we add asks often. */
const ADDED_PERIOD_SECONDS = 2;
/** A probe cannot be told to go on for ever. */
const ENDLESS_WAIT_SECONDS = 30 * 24 * 3600;

/** Keeps the kubelet from killing a container for the time that its wrapper waits. */
export function coverWait({ value }: Container, policy: Policy): Edit[] {
  if (policy.birth.length === 0) return [];
  const { birthTimeout } = policy;
  const isEndless = birthTimeout === 'never' || (policy.birthTimeoutPauses && policy.birth.some(awaitsEnd));
  const wait = isEndless ? ENDLESS_WAIT_SECONDS : Math.min(birthTimeout / 1000, ENDLESS_WAIT_SECONDS);
  const [startup, liveness] = [value.get('startupProbe'), value.get('livenessProbe')];
  if (!startup.isEmpty) {
    const threshold = thresholdOf(startup) + Math.ceil(wait / periodOf(startup));
    return [{ op: 'set', path: startup.get('failureThreshold').path, value: int32(threshold) }];
  }
  if (liveness.isEmpty) return [];
  const kept = [...HANDLER_KINDS, 'timeoutSeconds', 'terminationGracePeriodSeconds'].map((key) => liveness.get(key));
  const period = Math.min(periodOf(liveness), ADDED_PERIOD_SECONDS);
  const probe: Mapping = {
    ...Object.fromEntries(kept.filter(({ isEmpty }) => !isEmpty).map((field) => [field.step, field.toData()])),
    periodSeconds: int32(period),
    failureThreshold: int32(Math.ceil((wait + allowanceOf(liveness)) / period)),
  };
  return [{ op: 'set', path: startup.path, value: probe }];
}

/**
 * The kubelet starts containers in order, and goes on only when a postStart hook has returned. So a hook that waits for
 * its app would keep that app's sidecar from starting, and a sidecar's own hook holds up only those after it.
 * `awaited` has, for each container, all those that it waits for.
 */
export function orderContainers(workload: Workload, awaited: ReadonlyMap<string, ReadonlySet<string>>): Edit[] {
  const { containers, spec, template } = workload;
  if (!containers.some(hasPostStart)) return [];
  const seen = new Set<Container>();
  const ordered: Container[] = [];
  const place = (container: Container): void => {
    if (seen.has(container)) return;
    seen.add(container);
    for (const other of containers) {
      if (awaited.get(container.name)?.has(other.name) && (hasPostStart(container) || hasPostStart(other)))
        place(other);
    }
    ordered.push(container);
  };
  containers.forEach(place);

  const order = ordered.map((container) => containers.indexOf(container));
  if (order.every((from, to) => from === to)) return [];
  const edits: Edit[] = [{ op: 'reorder', path: spec.get('containers').path, order }];
  // Without it, `kubectl logs` and `kubectl exec` go to the first container.
  const chosen = template.get('metadata', 'annotations', DEFAULT_CONTAINER);
  if (order[0] !== 0 && chosen.isEmpty) edits.push({ op: 'set', path: chosen.path, value: containers[0]?.name ?? '' });
  return edits;
}

export function warnOfEarlyHook(container: Container, warn: Warn): void {
  if (!hasPostStart(container)) return;
  warn(
    container.value.get('lifecycle', 'postStart'),
    `the postStart hook of ${container.name} begins while its wrapper still waits, before the command runs: if the hook needs the command, make it wait for that`,
  );
}

function hasPostStart({ value }: Container): boolean {
  return !value.get('lifecycle', 'postStart').isEmpty;
}

function int32(number: number): Bare {
  return new Bare(String(Math.min(Math.ceil(number), 2 ** 31 - 1)));
}
