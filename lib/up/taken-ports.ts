import type { Probe } from '../config/dependencies.js';
import { endpointOf, hostAndPort } from '../config/hosts.js';
import { connectTcp } from '../io/connect.js';
import { withDeadline } from '../io/deadline.js';

const THIS_HOST = /^(localhost\.?|127\.[\d.]+|0\.0\.0\.0|::1?)$/i;
const PATIENCE_MS = 200;

/** The first address on this host that one of the probes asks, and at which something listens already. */
export async function findTakenPort(probes: readonly Probe[]): Promise<string | undefined> {
  const endpoints = probes.flatMap((probe) =>
    probe.kind === 'http' ? endpointOf(new URL(probe.url)) : 'port' in probe ? probe : [],
  );
  for (const { host, port } of endpoints.filter((endpoint) => THIS_HOST.test(endpoint.host))) {
    const { ok } = await withDeadline(PATIENCE_MS, undefined, (signal) => connectTcp(host, port, signal));
    if (ok) return hostAndPort(host, port);
  }
  return undefined;
}
