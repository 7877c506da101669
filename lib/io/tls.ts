import { isIP, type Socket } from 'node:net';
import { connect, createSecureContext, type SecureContext, type TLSSocket } from 'node:tls';
import { errorCause } from '../log/errors.js';
import type { Environment } from '../values/basic.js';
import type { TlsSettings } from '../values/targets.js';
import { isLoopback } from './connect.js';
import { pathFrom } from './descriptors.js';
import type { RunAs } from './spawn.js';

/** What decides whether a server's certificate is good enough. */
export interface Trust extends TlsSettings {
  /** The app's environment, which may name the machine's authorities. */
  env?: Environment | undefined;
  /** The directory that a relative `ca-file` is resolved against. */
  cwd?: string | undefined;
  /** The user whose rights the files are read with. */
  runAs?: RunAs | undefined;
}

class UntrustedCertificate extends Error {}

let trustingContext: SecureContext | undefined;

/** Starts TLS for a probe or an action. It resolves only once the certificate has passed, so nothing is sent before. */
export async function secure(socket: Socket, host: string, trust: Trust, protocols?: string[]): Promise<TLSSocket> {
  const { caFile, insecure, env = {}, cwd, runAs } = trust;
  if (caFile === undefined && (insecure || isLoopback(socket))) {
    return startTls(socket, host, undefined, protocols);
  }
  const { authoritiesInFile, machineAuthorities } = await import('./authorities.js');
  const authorities = await (caFile === undefined
    ? machineAuthorities(env, runAs)
    : authoritiesInFile(pathFrom(cwd, caFile), runAs));
  return startTls(socket, host, authorities, protocols).catch((error: unknown) => {
    if (!(error instanceof UntrustedCertificate)) throw error;
    const fix = error.message.includes('ALTNAME')
      ? 'use a host name that it has, since no #ca-file=PATH mends that'
      : 'name its authority with #ca-file=PATH';
    throw new Error(`the certificate is not trusted (${error.message}): ${fix}, or add #insecure`);
  });
}

/** Without `authorities`, any certificate will do. */
export function startTls(
  socket: Socket,
  host: string,
  authorities: SecureContext | undefined,
  protocols?: string[],
): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const closed = (): void => reject(new Error('closed during the TLS handshake'));
    if (socket.destroyed) return closed();
    // A certificate has neither the zone of an IPv6 address nor the last dot of a name.
    const name = host.replace(/%.*|\.$/, '');
    const connection = connect({
      socket,
      host: name,
      ...(isIP(name) ? {} : { servername: name }),
      ALPNProtocols: protocols,
      // An empty list of authorities spares the time and memory of loading Node's own.
      secureContext: authorities ?? (trustingContext ??= createSecureContext({ ca: [] })),
      rejectUnauthorized: authorities !== undefined,
    });
    connection.on('secureConnect', () => resolve(connection)).on('close', closed);
    connection.on('error', (error: Error) =>
      reject(connection.authorizationError ? new UntrustedCertificate(errorCause(error)) : error),
    );
  });
}
