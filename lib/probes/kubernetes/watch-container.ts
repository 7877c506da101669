import type { ContainerProbe } from '../../config/dependencies.js';
import type { ProbeContext, ProbeStatus } from '../probe.js';
import { containerStatus, findContainer } from './container-status.js';
import type { Pod } from './pod.js';
import { PodWatch } from './watch-pod.js';

interface SharedWatch {
  listeners: Set<() => void>;
  controller: AbortController;
  /** The last state seen, which a failure of the API does not undo. */
  pod?: Pod;
  error?: string | undefined;
}

/** By pod. The processes of a group may each name another. */
const watches = new Map<string, SharedWatch>();

/** Reports on one container until `signal` is aborted. All probes of this process share one watch of their pod. */
export function watchContainer(
  probe: ContainerProbe,
  context: ProbeContext,
  report: (status: ProbeStatus) => void,
  signal: AbortSignal,
): void {
  if (signal.aborted) return;
  const key = [context.env.KUBERNETES_SERVICE_HOST, context.namespace, context.podName].join('/');
  const watch = watches.get(key) ?? startWatch(context);
  watches.set(key, watch);
  let warned = false;
  const update = (): void => {
    const { pod, error } = watch;
    if (!pod && !error) return;
    const status: ProbeStatus = pod ? containerStatus(pod, probe) : { holds: false };
    // Nothing else would tell of a death dependency that can never hold.
    if (pod && !warned && !findContainer(pod, probe.container)) {
      warned = true;
      context.log('warn', `${probe.label} can never hold: ${status.error}`);
    }
    report(error && !status.holds && !status.impossible ? { ...status, error } : status);
  };
  watch.listeners.add(update);
  signal.addEventListener('abort', () => {
    watch.listeners.delete(update);
    if (watch.listeners.size > 0) return;
    watch.controller.abort();
    watches.delete(key);
  });
  update();
}

function startWatch(context: ProbeContext): SharedWatch {
  const watch: SharedWatch = { listeners: new Set(), controller: new AbortController() };
  void new PodWatch(context, (news) => {
    Object.assign(watch, { error: undefined }, news);
    for (const listener of watch.listeners) listener();
  }).run(watch.controller.signal);
  return watch;
}
