// The types that all probes share. A probe is plain data, and its `label` holds no secret.
import type { CommandContext } from '../io/run-command.js';
import type { Log } from '../log/logger.js';
import type { PeerCondition } from '../values/basic.js';
import type { ExecTarget, HttpTarget, TlsSettings } from '../values/targets.js';

export interface TcpProbe {
  kind: 'tcp';
  label: string;
  host: string;
  port: number;
}

/** A server that is asked in its own protocol. A part that the URL lacks is empty. */
export interface ServerProbe extends Omit<TcpProbe, 'kind'> {
  kind: 'server';
  scheme: string;
  user: string;
  password: string;
  /** The URL's path without its first slash: a database, or a gRPC service. */
  path: string;
  settings: TlsSettings;
}

export interface PathProbe {
  kind: 'unix' | 'file';
  label: string;
  path: string;
}

/** The Kubernetes API reports each change of a container, so this probe is not polled. */
export interface ContainerProbe {
  kind: 'k8s';
  label: string;
  container: string;
  condition: PeerCondition;
}

/** The probe that a variable holds. */
export interface VariableProbe {
  kind: 'env';
  label: string;
  variable: string;
}

/** Under `up`: the process has printed this text since its start. */
export interface OutputProbe {
  kind: 'log';
  label: string;
  text: string;
}

export type PolledProbe = TcpProbe | ServerProbe | PathProbe | HttpTarget | ExecTarget | VariableProbe;
export type Probe = PolledProbe | ContainerProbe | OutputProbe;

/** The last result of a probe. It is plain data, since the machine keeps it in its state. */
export interface ProbeStatus {
  holds: boolean;
  /** Why it does not hold, in a few words that are safe to publish: "ECONNREFUSED", "HTTP 503". */
  error?: string;
  /** `k8s://` only: the container has ended for good, in a way that does not satisfy the condition. */
  impossible?: boolean;
  /** `k8s://` only: the container is running. */
  running?: boolean;
  /** `k8s://` only: identifies the end that satisfies the condition, since a container can end many times. */
  endId?: string;
}

export interface ProbeContext extends CommandContext {
  log: Log;
  podName: string | undefined;
  namespace: string | undefined;
  /** Under `up`: resolves once the process has printed this text since its start. */
  whenPrinted?: ((text: string) => Promise<void>) | undefined;
}

export function containerProbe(container: string, condition: PeerCondition): ContainerProbe {
  return { kind: 'k8s', label: `k8s://${container}:${condition}`, container, condition };
}
