import { readFileSync } from 'node:fs';
import { connect, isIP, type NetConnectOpts, type Socket } from 'node:net';
import { attempt } from '../log/errors.js';
import { shareInFlight } from './tasks.js';

/** How long one address has to itself before the next is tried beside it (RFC 8305). */
const HEAD_START_MS = 250;
const LOOPBACK = ['127.0.0.1', '::1'];

/** Connects to whichever address of the host answers first. The socket lives until `signal` is aborted. */
export async function connectTcp(host: string, port: number, signal: AbortSignal): Promise<Socket> {
  const connectTo = (addresses: string[]): Promise<Socket> =>
    connectAny(
      addresses.map((address) => ({ host: address, port })),
      signal,
    );
  if (isIP(host)) return connectTo([await withNamedZone(host)]);
  // An image may have no /etc/hosts, or one that names a single family.
  if (/^localhost\.?$/i.test(host)) return connectTo(LOOPBACK);
  if (!/\.localhost\.?$/i.test(host)) return connectTo(await lookUp(host));
  // Such a name is this host (RFC 6761), but people also give it to a container as an alias.
  return connectTo(LOOPBACK).catch(async (error: unknown) => {
    signal.throwIfAborted();
    return connectTo(await lookUp(host).catch(() => Promise.reject(error as Error)));
  });
}

export function connectUnix(path: string, signal: AbortSignal): Promise<Socket> {
  return connectAny([{ path }], signal);
}

/** Goes by the connected address, since a host name may resolve to anything. */
export function isLoopback({ remoteAddress = '' }: Socket): boolean {
  return /^(::1$|(::ffff:)?127\.)/.test(remoteAddress);
}

/** With search domains, one lookup is eight queries or more, and a probe may be tried a hundred times a second. */
const KEEP_LOOKUP_MS = 1000;

let lookupsUnderWay = 0;

export const lookUp = shareInFlight(async (host) => {
  // Lookups queue in the thread pool, so one that hangs on a dead resolver would hold up a name from /etc/hosts too.
  const listed = lookupsUnderWay > 0 ? addressesInHostsFile(host) : [];
  if (listed.length > 0) return listed;
  lookupsUnderWay++;
  const { lookup } = await import('node:dns/promises');
  const found = (await lookup(host, { all: true }).finally(() => lookupsUnderWay--)).map(({ address }) => address);
  // Without an /etc/host.conf that says otherwise, glibc stops at the first line that has the name.
  return alternateFamilies([...new Set([...found, ...addressesInHostsFile(host)])]);
}, KEEP_LOOKUP_MS);

function addressesInHostsFile(host: string): string[] {
  const lines =
    attempt(() => readFileSync('/etc/hosts', 'utf8'))
      ?.toLowerCase()
      .split('\n') ?? [];
  const entries = lines.map((line) => line.replace(/#.*/, '').trim().split(/\s+/));
  return entries.flatMap(([address = '', ...names]) =>
    isIP(address) && names.includes(host.toLowerCase()) ? [address] : [],
  );
}

/** Interleaves IPv4 and IPv6, so that many dead addresses of one family cannot hold up the other. */
function alternateFamilies(addresses: string[]): string[] {
  const first = addresses.filter((address) => isIP(address) === isIP(addresses[0] ?? ''));
  const other = addresses.filter((address) => !first.includes(address));
  return addresses.flatMap((_, place) => [first[place] ?? [], other[place] ?? []].flat());
}

/** libuv knows a zone only by the name of its interface, and not by the number. */
async function withNamedZone(host: string): Promise<string> {
  const [address, zone = ''] = host.split('%');
  if (!/^\d+$/.test(zone)) return host;
  const interfaces = Object.entries((await import('node:os')).networkInterfaces());
  const [name = zone] = interfaces.find(([, own]) => own?.some(({ scopeid }) => scopeid === Number(zone))) ?? [];
  return `${address}%${name}`;
}

// Node's own `autoSelectFamily` drops an attempt when it starts the next, so over a slow link none may ever finish.
function connectAny(candidates: readonly NetConnectOpts[], signal: AbortSignal): Promise<Socket> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const sockets: Socket[] = [];
    const errors: Error[] = [];
    let headStart: NodeJS.Timeout | undefined;
    let settled = false;

    const keepOnly = (winner?: Socket): void => {
      settled = true;
      clearTimeout(headStart);
      for (const socket of sockets) if (socket !== winner) socket.destroy();
    };
    const failed = (error: Error): void => {
      if (settled) return;
      errors.push(error);
      if (errors.length < candidates.length) tryNext();
      // A refusal says more than the lack of a route for the other family.
      else reject(errors.find(({ message }) => message.includes('ECONNREFUSED')) ?? errors[0] ?? error);
    };
    const tryNext = (): void => {
      clearTimeout(headStart);
      const candidate = candidates[sockets.length];
      if (!candidate) return;
      const socket = connect(candidate).on('error', failed);
      sockets.push(socket);
      if (sockets.length < candidates.length) headStart = setTimeout(tryNext, HEAD_START_MS);
      socket.once('connect', () => {
        if (isConnectedToItself(socket)) {
          // A reset leaves no TIME_WAIT to keep the real server from binding the port.
          socket.resetAndDestroy();
          return failed(new Error('ECONNREFUSED'));
        }
        keepOnly(socket);
        resolve(socket);
      });
    };

    signal.addEventListener('abort', () => {
      keepOnly();
      reject(new Error('cancelled'));
    });
    tryNext();
  });
}

/**
 * With nobody listening, the kernel may pick the very port we ask for as our own, and TCP then connects us to
 * ourselves.
 */
function isConnectedToItself({ localAddress, localPort, remoteAddress, remotePort }: Socket): boolean {
  return localPort !== undefined && localPort === remotePort && localAddress === remoteAddress;
}
