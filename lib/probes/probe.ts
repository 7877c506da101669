import type { CommandContext } from '../io/run-command.js';
import type { Log } from '../log/logger.js';

/** What is known of one probe. Plain data: the lifecycle keeps it in its state. */
export interface ProbeStatus {
  holds: boolean;
  /** Why it does not hold, in a few words that are safe to publish: "ECONNREFUSED", "HTTP 503". */
  error?: string;
  /** `k8s://` only: the container has ended for good, in a way that does not satisfy the condition. */
  impossible?: boolean;
  /** `k8s://` only: the container is running now. */
  running?: boolean;
  /** `k8s://` only: tells the end that makes the condition hold from other ends of the same container. */
  endId?: string;
}

export interface ProbeContext extends CommandContext {
  log: Log;
  podName: string | undefined;
  namespace: string | undefined;
}
