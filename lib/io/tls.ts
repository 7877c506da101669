import { isIP, type Socket } from 'node:net';
import { connect, type ConnectionOptions, createSecureContext, type SecureContext, type TLSSocket } from 'node:tls';

interface TlsOptions {
  /** The authority that must have signed the server's certificate. Without one, any certificate will do. */
  ca?: Buffer;
  protocols?: string[];
}

let trustingContext: SecureContext | undefined;

export function startTls(socket: Socket, host: string, { ca, protocols }: TlsOptions = {}): Promise<TLSSocket> {
  const trust: ConnectionOptions = ca
    ? // The authority need not be a root: some clusters hand their pods only an intermediate one.
      { ca, allowPartialTrustChain: true, rejectUnauthorized: true }
    : // An empty list of authorities spares the time and memory of loading Node's own.
      { secureContext: (trustingContext ??= createSecureContext({ ca: [] })), rejectUnauthorized: false };
  return new Promise((resolve, reject) => {
    const name = isIP(host) ? {} : { servername: host };
    const secure = connect({ socket, host, ALPNProtocols: protocols, ...name, ...trust });
    secure.on('secureConnect', () => resolve(secure)).on('error', reject);
    secure.on('close', () => reject(new Error('closed during the TLS handshake')));
  });
}
