// An old server that answers a process's ready probes would stand in for that process, and the tests would pass against it.
import { networkInterfaces } from 'node:os';
import { basename } from 'node:path';
import { connectTcp, connectUnix, lookUp } from '../io/connect.js';
import type { CommandContext } from '../io/run-command.js';
import { withDeadline } from '../io/time.js';
import { attempt } from '../log/errors.js';
import type { Probe } from '../probes/probe.js';
import { attemptProbe, parsePolledProbe, valueOfProbe } from '../probes/schemes.js';
import { endpointOf } from '../values/hosts.js';
import type { TakenPort } from './state.js';

const LOOPBACK = /^((.*\.)?localhost\.?|127\.[\d.]+|0\.0\.0\.0|::1?)$/i;
/** A local port answers at once, unless a firewall drops the packet. The margin is for a throttled processor. */
const PATIENCE_MS = 5000;

/** Tries a process's ready probes before it has started. */
export async function findTakenPorts(
  name: string,
  given: readonly Probe[],
  context: CommandContext,
  abort: AbortSignal,
): Promise<TakenPort[]> {
  const probes = given.map(
    (probe) => (probe.kind === 'env' && attempt(() => valueOfProbe(probe, context.env, parsePolledProbe))) || probe,
  );
  const results = await Promise.all(probes.map((probe) => tryEarly(probe, context, abort)));
  // What an exec: probe checks is unknown, so it counts only if every probe passes before the process runs.
  const isReady = results.every((passes) => passes);
  return probes.flatMap(({ kind, label }, index) => {
    const passes = results[index];
    return passes === undefined || (kind === 'exec' && !isReady) ? [] : [{ name, probe: label, passes }];
  });
}

/** Undefined if nothing on this host answers. */
async function tryEarly(probe: Probe, context: CommandContext, abort: AbortSignal): Promise<boolean | undefined> {
  if (probe.kind === 'file' || probe.kind === 'k8s' || probe.kind === 'log' || probe.kind === 'env') return undefined;
  const passes = async (): Promise<boolean> => (await attemptProbe(probe, context, PATIENCE_MS, abort)).ok;
  if (probe.kind === 'exec') return basename(probe.argv[0] ?? '') === 'sleep' ? undefined : passes();
  const place = probe.kind === 'http' ? endpointOf(new URL(probe.url)) : probe;
  const look = await withDeadline(PATIENCE_MS, abort, async (signal) => {
    if (!('host' in place)) return connectUnix(place.path, signal);
    return (await isThisHost(place.host)) && connectTcp(place.host, place.port, signal);
  });
  if (!look.ok || !look.value) return undefined;
  // A proxy in front of the process listens already too, but fails the probe until the process is up.
  return probe.kind === 'tcp' || probe.kind === 'unix' || passes();
}

async function isThisHost(host: string): Promise<boolean> {
  if (LOOPBACK.test(host)) return true;
  const own = Object.values(attempt(networkInterfaces) ?? {}).flatMap((all) => all?.map(({ address }) => address));
  return (await lookUp(host)).some((address) => LOOPBACK.test(address) || own.includes(address));
}
