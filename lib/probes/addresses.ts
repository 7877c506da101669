// Reads the part of a probe's URL that follows `SCHEME://`.
import { unescape } from 'node:querystring';
import { BadValue } from '../values/basic.js';
import { parseAuthority, withoutBrackets } from '../values/hosts.js';
import { parseTlsSettings } from '../values/targets.js';
import type { PathProbe, ServerProbe, TcpProbe } from './probe.js';

export function readTcp(address: string): TcpProbe {
  return { kind: 'tcp', ...readEndpoint('tcp', address.replace(/\/$/, ''), 'HOST:PORT') };
}

export function readPath(kind: PathProbe['kind'], address: string): PathProbe {
  if (!/^\/[^\0]+$/.test(address)) throw new BadValue(`${kind}:///PATH, with three slashes`);
  return { kind, label: `${kind}://${address}`, path: address };
}

export function readGrpc(address: string): ServerProbe {
  const [authority = '', ...path] = address.split('/');
  const endpoint = readEndpoint('grpc', authority, 'HOST:PORT[/SERVICE]');
  const service = path.join('/');
  if (/[\s?#]/.test(service)) throw new BadValue('grpc://HOST:PORT[/SERVICE], with nothing after the service');
  const label = endpoint.label + (service && `/${service}`);
  const unused = { user: '', password: '', settings: {} };
  return { kind: 'server', scheme: 'grpc', ...endpoint, label, path: unescape(service), ...unused };
}

export interface ServerRules {
  port: number;
  /** The URL may end in `#ca-file=PATH` or `#insecure`. */
  hasTls?: true;
  /** The scheme that speaks TLS to the same server, for the message about a `#`. */
  tlsScheme?: string;
}

/** Takes the connection URL that the app itself is given, and ignores its query. The label has only host and port. */
export function readServer(scheme: string, address: string, { port, hasTls, tlsScheme }: ServerRules): ServerProbe {
  const [, login = '', authority = '', path = '', fragment = ''] =
    /^(?:([^/?#]*)@)?([^/?#]*)\/?([^?#@]*)(?:\?[^#]*)?(?:#(ca-file=.*|[^@]*))?$/.exec(address) ?? [];
  const [user = '', ...password] = login.split(':').map((part) => unescape(part));
  // The ? may be part of a password, whose start would then be logged as the host. In /shop?user=me@corp it is not.
  const isUnclear = /^[^?#]*\?[^#]*@/.test(address) && !/^[^/?]*\/[^?]*\?[\w.-]+=/.test(address);
  if (/\0|%00/.test(address) || isUnclear || (authority === '' && /[@#]/.test(address))) {
    throw new BadValue(`${scheme}://[USER[:PASSWORD]@]HOST[:PORT], with / ? # in a password written as %2F %3F %23`);
  }
  const endpoint = readEndpoint(scheme, authority, 'HOST[:PORT]', port);
  if (fragment && !hasTls) {
    const fix = tlsScheme ? `: for TLS, write ${tlsScheme}://` : '';
    throw new BadValue(`no # after ${scheme}://, which has no settings${fix}`);
  }
  const settings = parseTlsSettings(fragment);
  return { kind: 'server', scheme, ...endpoint, user, password: password.join(':'), path: unescape(path), settings };
}

function readEndpoint(scheme: string, authority: string, form: string, defaultPort?: number): Omit<TcpProbe, 'kind'> {
  const { host, port = defaultPort } = parseAuthority(authority) ?? {};
  if (host === undefined || port === undefined) throw new BadValue(`${scheme}://${form}, with a port from 1 to 65535`);
  return { label: `${scheme}://${host}:${port}`, host: withoutBrackets(host), port };
}
