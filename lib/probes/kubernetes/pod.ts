// The few fields of a core/v1 Pod that the probes read, and what they mean for a probe.
import type { ContainerProbe, ProbeStatus } from '../probe.js';

export interface Pod {
  metadata?: { resourceVersion?: string; deletionTimestamp?: string };
  spec?: { restartPolicy?: string; containers?: Container[]; initContainers?: Container[] };
  status?: { containerStatuses?: ContainerStatus[]; initContainerStatuses?: ContainerStatus[] };
}

interface Container {
  name: string;
  restartPolicy?: string;
  restartPolicyRules?: { exitCodes?: { operator: 'In' | 'NotIn'; values?: number[] } }[];
}

interface ContainerStatus {
  name: string;
  ready?: boolean;
  state?: ContainerState;
  lastState?: ContainerState;
}

interface ContainerState {
  waiting?: { reason?: string };
  running?: object;
  terminated?: Termination;
}

interface Termination {
  exitCode: number;
  reason?: string;
  containerID?: string;
  finishedAt?: string;
}

/** Judges one probe by the pod as the API shows it. */
export function containerStatus(pod: Pod, { container: name, condition }: ContainerProbe): ProbeStatus {
  const container = findContainer(pod, name);
  if (!container) {
    const names = containersOf(pod).map((candidate) => candidate.name);
    return { holds: false, impossible: true, error: `this pod has no container ${name}, only ${names.join(', ')}` };
  }

  const { containerStatuses = [], initContainerStatuses = [] } = pod.status ?? {};
  const status = [...initContainerStatuses, ...containerStatuses].find((candidate) => candidate.name === name);
  const running = status?.state?.running !== undefined;
  const end = status?.state?.terminated;
  const endedForGood = end !== undefined && !willRestart(pod, container, end);
  const unmet: ProbeStatus = {
    holds: false,
    running,
    error: describe(status),
    ...(endedForGood && { impossible: true }),
  };

  if (condition === 'started' || condition === 'ready') {
    const reached = running && (condition === 'started' || status.ready === true);
    // A container that has already succeeded counts as ready, as a wrapped peer does.
    return reached || (endedForGood && end.exitCode === 0) ? { holds: true, running } : unmet;
  }
  // The kubelet may restart a container between two reports, and then only `lastState` tells of its end.
  const latestEnd = end ?? status?.lastState?.terminated;
  if (!latestEnd || (condition !== 'exited' && (latestEnd.exitCode === 0) !== (condition === 'succeeded')))
    return unmet;
  return { holds: true, running, endId: `${latestEnd.containerID ?? name}@${latestEnd.finishedAt ?? ''}` };
}

export function findContainer(pod: Pod, name: string): Container | undefined {
  return containersOf(pod).find((container) => container.name === name);
}

function containersOf({ spec }: Pod): Container[] {
  return [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
}

function willRestart(pod: Pod, container: Container, { exitCode }: Termination): boolean {
  const isInit = pod.spec?.initContainers?.includes(container) ?? false;
  if (isInit && container.restartPolicy === 'Always') return !pod.metadata?.deletionTimestamp;
  if (pod.metadata?.deletionTimestamp || (isInit && exitCode === 0)) return false;
  const rule = container.restartPolicyRules?.find(
    ({ exitCodes }) => exitCodes && (exitCodes.values ?? []).includes(exitCode) === (exitCodes.operator === 'In'),
  );
  if (rule) return true;
  const policy = container.restartPolicy ?? pod.spec?.restartPolicy ?? 'Always';
  return policy === 'Always' || (policy === 'OnFailure' && exitCode !== 0);
}

function describe(status: ContainerStatus | undefined): string {
  const { running, terminated, waiting } = status?.state ?? {};
  if (terminated) return `exited with ${terminated.exitCode}${terminated.reason ? ` (${terminated.reason})` : ''}`;
  if (running) return status?.ready ? 'running' : 'running, not ready';
  return waiting?.reason ? `not started (${waiting.reason})` : 'not started';
}
