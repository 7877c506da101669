// Hosts and URLs. An IPv6 address has brackets in a URL, but Node's sockets take it without them.

export function withoutBrackets(host: string): string {
  return host.replace(/^\[|\]$/g, '');
}

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** Reads HOST or HOST:PORT. An IPv6 host keeps its brackets. */
export function parseAuthority(text: string): { host: string; port: number | undefined } | undefined {
  const [, host, port] = /^(\[[\w.:%-]+\]|[\w.%\u00a1-\uffff-]+)(?::(\d+))?$/.exec(text) ?? [];
  const url = host === undefined ? undefined : parseUrl(`http://${text}`);
  if (!url || Number(port) === 0) return undefined;
  return { host: hostOf(url), port: port === undefined ? undefined : Number(port) };
}

/** The host and port to connect to, for a URL from `parseUrl`. */
export function endpointOf(url: URL): { host: string; port: number } {
  return { host: withoutBrackets(hostOf(url)), port: Number(url.port || (url.protocol === 'https:' ? 443 : 80)) };
}

const UP_TO_HOST = /^((?:https?:)?\/\/(?:[^/?#]*@)?)(\[[^\]]*\]|[^:/?#]*)/i;
const STAND_IN = /^([\da-f]+)\.stand-in\.invalid$/;

/**
 * The URL standard refuses two kinds of host that curl reaches: an IPv6 address with a zone, as in `[fe80::1%eth0]`, and
 * a name that ends in a number, as `web.1` does. Such a host is encoded in the result, and `hostOf` decodes it.
 */
export function parseUrl(text: string, base?: URL): URL | undefined {
  const withStandIn = (all: string, start: string, host: string): string => {
    const [, address, zone] = /^\[([\da-f:.]+)%(?:25)?([\w.-]+)\]$/i.exec(host) ?? [];
    // 10.0.0.256 is a mistake, but a container's id may be all digits.
    const isName = /^[\w.-]+$/.test(host) && !/^\d*\.[\d.]*$/.test(host);
    if (!isName && !URL.canParse(`http://[${address}]`)) return all;
    return `${start}${Buffer.from(isName ? host.toLowerCase() : `[${address}%${zone}]`).toString('hex')}.stand-in.invalid`;
  };
  return URL.parse(text, base?.href) ?? URL.parse(text.replace(UP_TO_HOST, withStandIn), base?.href) ?? undefined;
}

/** An IPv6 host keeps its brackets. */
function hostOf({ hostname }: URL): string {
  const hex = STAND_IN.exec(hostname)?.[1];
  const host = Buffer.from(hex ?? '', 'hex').toString();
  return /^[\w.:%[\]-]+$/.test(host) ? host : hostname;
}

/** The value of a `Host` header. A zone means nothing to the server. */
export function authorityOf(url: URL): string {
  return hostOf(url).replace(/%.*\]/, ']') + (url.port && `:${url.port}`);
}
