// An IPv6 address has brackets in a URL, and none where it is connected to.

export function withoutBrackets(host: string): string {
  return host.replace(/^\[|\]$/g, '');
}

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}

/** Where an http or https URL is connected to. */
export function endpointOf({ hostname, port, protocol }: URL): { host: string; port: number } {
  return { host: withoutBrackets(hostname), port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}
