// The few fields of a core/v1 Pod that the probes read.

export interface Pod {
  metadata?: { resourceVersion?: string; deletionTimestamp?: string };
  spec?: { restartPolicy?: string; containers?: Container[]; initContainers?: Container[] };
  status?: { containerStatuses?: ContainerStatus[]; initContainerStatuses?: ContainerStatus[] };
}

export interface Container {
  name: string;
  restartPolicy?: string;
  restartPolicyRules?: { exitCodes?: { operator: 'In' | 'NotIn'; values?: number[] } }[];
}

export interface ContainerStatus {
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

export interface Termination {
  exitCode: number;
  reason?: string;
  containerID?: string;
  finishedAt?: string;
}
