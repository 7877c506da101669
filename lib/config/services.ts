import { unescape } from 'node:querystring';
import { hostOf, parseUrl, withoutBrackets } from './hosts.js';
import { parseTlsSettings, type TlsSettings } from './http-settings.js';
import { BadValue } from './values.js';

// The probes that are a host, a port and a protocol to speak there.

interface Endpoint {
  label: string;
  host: string;
  port: number;
}

export interface GrpcProbe extends Endpoint {
  kind: 'grpc';
  /** Empty for the server as a whole. */
  service: string;
}

export interface PostgresProbe extends Endpoint {
  kind: 'postgres';
  user: string;
  database: string;
  settings: TlsSettings;
}

export interface MysqlProbe extends Endpoint {
  kind: 'mysql';
}

export interface RedisProbe extends Endpoint {
  kind: 'redis';
  tls: boolean;
  settings: TlsSettings;
  /** The arguments of AUTH. Empty if no password was given. */
  credentials: string[];
}

export type ServiceProbe = (Endpoint & { kind: 'tcp' }) | GrpcProbe | PostgresProbe | MysqlProbe | RedisProbe;

/** `address` is what follows the `//`. Undefined if the scheme is not one of these. */
export function parseService(scheme: string, address: string): ServiceProbe | undefined {
  switch (scheme) {
    case 'tcp':
      return { kind: 'tcp', ...parseEndpoint(scheme, address.replace(/\/$/, ''), 'HOST:PORT') };
    case 'grpc':
      return parseGrpc(address);
    case 'postgres':
    case 'postgresql': {
      const { endpoint, user, path, fragment } = parseConnectionUrl(scheme, address, 5432);
      const settings = parseTlsSettings(fragment);
      return { kind: 'postgres', ...endpoint, user: user || 'postgres', database: path || 'postgres', settings };
    }
    case 'mysql':
    case 'mariadb': {
      const { endpoint, fragment } = parseConnectionUrl(scheme, address, 3306);
      if (fragment) throw new BadValue(`no # after ${scheme}://, which has no settings`);
      return { kind: 'mysql', ...endpoint };
    }
    case 'redis':
    case 'rediss': {
      const { endpoint, user, password, fragment } = parseConnectionUrl(scheme, address, 6379);
      const tls = scheme === 'rediss';
      if (fragment && !tls) throw new BadValue('no # after redis://, which has no settings: for TLS, write rediss://');
      const credentials = password ? [user, password].filter(Boolean) : [];
      return { kind: 'redis', ...endpoint, tls, settings: parseTlsSettings(fragment), credentials };
    }
    default:
      return undefined;
  }
}

/** HOST or HOST:PORT. An IPv6 host keeps its brackets. */
export function parseAuthority(text: string): { host: string; port: number | undefined } | undefined {
  const [, host, port] = /^(\[[\w.:%-]+\]|[\w.%\u00a1-\uffff-]+)(?::(\d+))?$/.exec(text) ?? [];
  const url = host === undefined ? undefined : parseUrl(`http://${text}`);
  if (!url || Number(port) === 0) return undefined;
  return { host: hostOf(url), port: port === undefined ? undefined : Number(port) };
}

function parseEndpoint(scheme: string, authority: string, form: string, defaultPort?: number): Endpoint {
  const { host, port = defaultPort } = parseAuthority(authority) ?? {};
  if (host === undefined || port === undefined) throw new BadValue(`${scheme}://${form}, with a port from 1 to 65535`);
  return { label: `${scheme}://${host}:${port}`, host: withoutBrackets(host), port };
}

function parseGrpc(address: string): GrpcProbe {
  const [authority = '', ...path] = address.split('/');
  const endpoint = parseEndpoint('grpc', authority, 'HOST:PORT[/SERVICE]');
  const service = path.join('/');
  if (/[\s?#]/.test(service)) throw new BadValue('grpc://HOST:PORT[/SERVICE], with nothing after the service');
  return { kind: 'grpc', ...endpoint, label: endpoint.label + (service && `/${service}`), service: unescape(service) };
}

/** Takes the URL that the app itself is given, and ignores its query. Only the host and the port are in the label. */
function parseConnectionUrl(
  scheme: string,
  address: string,
  defaultPort: number,
): { endpoint: Endpoint; user: string; password: string; path: string; fragment: string } {
  const [, login = '', authority = '', path = '', fragment = ''] =
    /^(?:([^/?#]*)@)?([^/?#]*)\/?([^?#@]*)(?:\?[^#]*)?(?:#(ca-file=.*|[^@]*))?$/.exec(address) ?? [];
  const [user = '', ...password] = login.split(':').map((part) => unescape(part));
  if (/\0|%00/.test(address) || (authority === '' && /[@#]/.test(address))) {
    throw new BadValue(`${scheme}://[USER[:PASSWORD]@]HOST[:PORT], with / ? # in a password written as %2F %3F %23`);
  }
  const endpoint = parseEndpoint(scheme, authority, 'HOST[:PORT]', defaultPort);
  return { endpoint, user, password: password.join(':'), path: unescape(path), fragment };
}
