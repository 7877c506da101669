import { once } from 'node:events';
import type { AddressInfo, Server } from 'node:net';
import { errorCause, Failure } from '../../log/errors.js';
import type { Log } from '../../log/logger.js';
import { hostAndPort } from '../../values/hosts.js';

/** A client has this long for the handshake, and again for a whole request. */
export const SLOW_CLIENT_MS = 5000;
export const REQUEST_LIMITS = {
  headersTimeout: SLOW_CLIENT_MS,
  requestTimeout: SLOW_CLIENT_MS,
  connectionsCheckingInterval: SLOW_CLIENT_MS / 10,
};

export interface Address {
  /** Undefined means every address. */
  host: string | undefined;
  port: number;
}

/** Resolves with the address that was bound. `flag` is the option that a failure tells the user to change. */
export async function listen(server: Server, { host, port }: Address, flag: string, log: Log): Promise<string> {
  await once(server.listen({ host, port }), 'listening').catch((error: unknown) => {
    throw new Failure(`cannot listen on ${hostAndPort(host ?? '', port)} (${errorCause(error)}): give another ${flag}`);
  });
  server.on('error', (error) => log('warn', `cannot accept a connection (${errorCause(error)})`));
  const bound = server.address() as AddressInfo;
  return hostAndPort(bound.address, bound.port);
}
