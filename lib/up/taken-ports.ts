import type { Probe } from '../config/dependencies.js';
import { hostAndPort, withoutBrackets } from '../config/hosts.js';
import { connectTcp } from '../io/connect.js';
import { withDeadline } from '../io/deadline.js';

const THIS_HOST = /^(localhost\.?|127\.[\d.]+|0\.0\.0\.0|::1?)$/i;
const PATIENCE_MS = 200;

/** The first address on this host that one of the probes asks, and at which something listens already. */
export async function findTakenPort(probes: readonly Probe[]): Promise<string | undefined> {
  for (const { host, port } of probes.flatMap(endpointOf).filter((endpoint) => THIS_HOST.test(endpoint.host))) {
    const { ok } = await withDeadline(PATIENCE_MS, undefined, (signal) => connectTcp(host, port, signal));
    if (ok) return hostAndPort(host, port);
  }
  return undefined;
}

function endpointOf(probe: Probe): { host: string; port: number }[] {
  if (probe.kind !== 'http') return 'port' in probe ? [probe] : [];
  const { hostname, port, protocol } = new URL(probe.url);
  return [{ host: withoutBrackets(hostname), port: Number(port || (protocol === 'https:' ? 443 : 80)) }];
}
