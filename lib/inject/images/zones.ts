// Sorts addresses into zones, so that a registry cannot send our requests to what only this machine can reach.
import { lookup } from 'node:dns';
import { lookup as addressesOf } from 'node:dns/promises';
import { BlockList, isIP, isIPv6, type LookupFunction } from 'node:net';
import { withDeadline } from '../../io/time.js';

/** How long `likelyZones` waits. Behind a proxy, there may be no name server that answers. */
const LOOKUP_TIMEOUT_MS = 1000;

/** Where an address leads. A server may refer us to its own zone or to `elsewhere`, and to no other. */
export type Zone = 'this machine' | 'a link-local address' | 'elsewhere';

// A `BlockList` also matches an IPv4 address that is written as IPv6. Connecting to 0.0.0.0 or :: reaches this machine.
const THIS_MACHINE = subnets(['127.0.0.0', 8], ['0.0.0.0', 8], ['::', 96]);
const LINK_LOCAL = subnets(['169.254.0.0', 16], ['fe80::', 10]);

/** A host name resolved only to addresses in another zone, so no connection was made. */
export class OtherZone extends Error {
  constructor(readonly zone: Zone) {
    super(`its name leads to ${zone === 'elsewhere' ? 'another machine' : zone}`);
  }
}

/** Returns the zone of an IP address, whose spelling `URL` has normalised. Returns undefined for a host name. */
export function literalZone({ hostname }: URL): Zone | undefined {
  const address = hostname.replace(/^\[|\]$/g, '');
  return isIP(address) ? zoneOf(address) : undefined;
}

/**
 * Makes a DNS look-up that gives a socket only the addresses in this zone. The socket connects to the same addresses
 * that were checked, so a name server cannot change its answer in between.
 */
export function lookupWithin(zone: Zone): LookupFunction {
  return (hostname, options, callback) => {
    lookup(hostname, { ...options, all: true }, (error, found) => {
      if (error) return callback(error, []);
      const within = found.filter(({ address }) => zoneOf(address) === zone);
      const [first] = within;
      if (!first) return callback(new OtherZone(zoneOf(found[0]?.address ?? '')), []);
      return options.all ? callback(null, within) : callback(null, first.address, first.family);
    });
  };
}

/** A proxy resolves names by itself, so we can only guess from what the name resolves to on this machine. */
export async function likelyZones({ hostname }: URL, signal: AbortSignal): Promise<Zone[]> {
  if (/(^|\.)localhost\.?$/.test(hostname)) return ['this machine'];
  const found = await withDeadline(LOOKUP_TIMEOUT_MS, signal, () => addressesOf(hostname, { all: true }));
  return found.ok ? found.value.map(({ address }) => zoneOf(address)) : [];
}

function zoneOf(address: string): Zone {
  if (THIS_MACHINE.check(address, familyOf(address))) return 'this machine';
  return LINK_LOCAL.check(address, familyOf(address)) ? 'a link-local address' : 'elsewhere';
}

function subnets(...ranges: [address: string, prefix: number][]): BlockList {
  const list = new BlockList();
  for (const [address, prefix] of ranges) list.addSubnet(address, prefix, familyOf(address));
  return list;
}

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIPv6(address) ? 'ipv6' : 'ipv4';
}
