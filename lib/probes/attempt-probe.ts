import { access } from 'node:fs';
import { promisify } from 'node:util';
import type { ContainerProbe, Probe } from '../config/dependencies.js';
import type { Duration } from '../config/values.js';
import { connectTcp, connectUnix } from '../io/connect.js';
import { type TimedResult, withDeadline } from '../io/deadline.js';
import type { CommandContext } from '../io/run-command.js';
import { shareInFlight } from '../io/share.js';

/** Every probe but `k8s://`, which is told of changes. */
export type PolledProbe = Exclude<Probe, ContainerProbe>;

/** Tries a probe once. Never rejects. An `error` is safe to publish. */
export function attemptProbe(
  probe: PolledProbe,
  context: CommandContext,
  timeout: Duration,
  abort?: AbortSignal,
): Promise<TimedResult<void>> {
  return withDeadline(timeout, abort, async (signal) => void (await check(probe, context, signal)));
}

// node:fs/promises would add 2 ms to the start of every wrapper.
const fileExists = shareInFlight(promisify(access));

async function check(probe: PolledProbe, context: CommandContext, signal: AbortSignal): Promise<unknown> {
  switch (probe.kind) {
    case 'tcp':
      return connectTcp(probe.host, probe.port, signal);
    case 'unix':
      return connectUnix(probe.path, signal);
    case 'file':
      return fileExists(probe.path);
    case 'exec':
      return (await import('./exec.js')).check(probe, context, signal);
    case 'http':
      return (await import('./http.js')).check(probe, context, signal);
    case 'grpc':
      return (await import('./grpc.js')).check(probe, signal);
    case 'postgres':
      return (await import('./postgres.js')).check(probe, context, signal);
    case 'mysql':
      return (await import('./mysql.js')).check(probe, signal);
    case 'redis':
      return (await import('./redis.js')).check(probe, context, signal);
  }
}
