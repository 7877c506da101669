import { hostname, networkInterfaces } from 'node:os';
import type { Probe } from '../config/dependencies.js';
import { endpointOf } from '../config/hosts.js';
import { attempt } from '../io/attempt.js';
import { connectTcp, connectUnix } from '../io/connect.js';
import { withDeadline } from '../io/deadline.js';
import type { CommandContext } from '../io/run-command.js';
import { attemptProbe } from '../probes/attempt-probe.js';
import type { TakenPort } from './state.js';

const LOOPBACK = /^((.*\.)?localhost\.?|127\.[\d.]+|0\.0\.0\.0|::1?)$/i;
/** This host answers at once, unless it drops the packet. But on a throttled processor we may be slow to hear of it. */
const PATIENCE_MS = 5000;

/**
 * Says whether something on this host already listens where the probe asks. Other probes are left alone: a command or a
 * file may rightly pass at any time, as `exec:sleep 2` does.
 */
export async function findTakenPort(
  name: string,
  probe: Probe,
  context: CommandContext,
  abort: AbortSignal,
): Promise<TakenPort[]> {
  if (probe.kind === 'exec' || probe.kind === 'file' || probe.kind === 'k8s') return [];
  const place = probe.kind === 'http' ? endpointOf(new URL(probe.url)) : probe;
  if ('host' in place && !isThisHost(place.host)) return [];
  const { ok } = await withDeadline(PATIENCE_MS, abort, (signal) =>
    'host' in place ? connectTcp(place.host, place.port, signal) : connectUnix(place.path, signal),
  );
  if (!ok) return [];
  // A proxy in front of the process listens already too, but fails the probe until the process is up.
  const isBare = probe.kind === 'tcp' || probe.kind === 'unix';
  return [{ name, probe: probe.label, passes: isBare || (await attemptProbe(probe, context, PATIENCE_MS, abort)).ok }];
}

function isThisHost(host: string): boolean {
  if (LOOPBACK.test(host) || host.toLowerCase() === hostname().toLowerCase()) return true;
  return Object.values(attempt(networkInterfaces) ?? {}).some((all) => all?.some(({ address }) => address === host));
}
