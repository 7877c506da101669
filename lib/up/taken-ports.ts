import type { Probe } from '../config/dependencies.js';
import { endpointOf, hostAndPort } from '../config/hosts.js';
import { connectTcp } from '../io/connect.js';
import { withDeadline } from '../io/deadline.js';

const THIS_HOST = /^(localhost\.?|127\.[\d.]+|0\.0\.0\.0|::1?)$/i;
/** This host answers at once, unless it drops the packet. But on a throttled processor we may be slow to hear of it. */
const PATIENCE_MS = 5000;

/** The first address on this host that one of the probes asks, and at which something listens already. */
export async function findTakenPort(probes: readonly Probe[], abort: AbortSignal): Promise<string | undefined> {
  const endpoints = probes.flatMap((probe) =>
    probe.kind === 'http' ? endpointOf(new URL(probe.url)) : 'port' in probe ? probe : [],
  );
  const looks = endpoints
    .filter(({ host }) => THIS_HOST.test(host))
    .map(async ({ host, port }) => {
      const { ok } = await withDeadline(PATIENCE_MS, abort, (signal) => connectTcp(host, port, signal));
      return ok ? hostAndPort(host, port) : undefined;
    });
  return (await Promise.all(looks)).find((address) => address !== undefined);
}
