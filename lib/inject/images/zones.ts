// A registry must not be able to aim our requests at what only this machine can reach.
import { lookup } from 'node:dns';
import { lookup as addressesOf } from 'node:dns/promises';
import { BlockList, isIP, isIPv6, type LookupFunction } from 'node:net';
import { withDeadline } from '../../io/deadline.js';

/** Behind a proxy, there may be no name server that answers. */
const GUESS_MS = 1000;

/** Where an address leads. A server may point to its own zone, or elsewhere. */
export type Zone = 'this machine' | 'a link-local address' | 'elsewhere';

// A list also matches an IPv4 address that is written as IPv6. Connecting to 0.0.0.0 or :: reaches this machine.
const THIS_MACHINE = subnets(['127.0.0.0', 8], ['0.0.0.0', 8], ['::', 96]);
const LINK_LOCAL = subnets(['169.254.0.0', 16], ['fe80::', 10]);

/** The name has addresses only in another zone, and none was connected to. */
export class OtherZone extends Error {
  constructor(readonly zone: Zone) {
    super(`its name leads to ${zone === 'elsewhere' ? 'another machine' : zone}`);
  }
}

/** The zone of a host that is an address, which `URL` has brought to one spelling. A name has none until it is looked up. */
export function writtenZone({ hostname }: URL): Zone | undefined {
  const address = hostname.replace(/^\[|\]$/g, '');
  return isIP(address) ? zoneOf(address) : undefined;
}

/** The socket gets the very addresses that were judged, so a name cannot change its answer in between. */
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

/** A proxy looks a name up by itself, so we can only go by what the name means here. */
export async function likelyZones({ hostname }: URL, signal: AbortSignal): Promise<Zone[]> {
  if (/(^|\.)localhost\.?$/.test(hostname)) return ['this machine'];
  const found = await withDeadline(GUESS_MS, signal, () => addressesOf(hostname, { all: true }));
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
