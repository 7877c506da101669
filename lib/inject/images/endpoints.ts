import { UsageError } from '../../log/errors.js';
import { quoted } from '../../log/text.js';
import { DOCKER_HUB, isLoopback, type Reference, registryOf } from './reference.js';

/** A server that may hold a repository: its own registry, or a mirror of that. */
export interface Endpoint {
  url: URL;
  /** The name that its credentials are filed under. */
  registry: string;
  repository: string;
  /** It is on this machine and no scheme was given, so it may turn out to speak plain HTTP. */
  mayBePlain: boolean;
  /** The registry that it stands in for, if it is a mirror. */
  mirrorOf?: string;
}

/** Its `repository` is what comes before the name of each repository: a project in Harbor, say. */
export type Mirror = Endpoint & { mirrorOf: string };

/** Reads `URL`, which is a mirror of Docker Hub as it is to dockerd, or `REGISTRY=URL`. */
export function parseMirror(text: string): Mirror {
  const refuse = (fix: string): never => {
    // Without a scheme, a password in it would not be hidden.
    throw new UsageError(`--registry-mirror ${quoted(text.replace(/[^/]*@/, '***@'))}: ${fix}`);
  };
  const usage = 'write https://HOST for a mirror of Docker Hub, or REGISTRY=https://HOST';
  const [, of = DOCKER_HUB, address = ''] = /^(?:([^=/]*)=)?(.*)$/s.exec(text.trim()) ?? [];
  const hasScheme = address.includes('://');
  const full = hasScheme ? address : `https://${address}`;
  const url = URL.canParse(full) ? new URL(full) : refuse(usage);
  if (url.username || url.password) refuse('leave the credentials out, and run docker login for the mirror');
  if (!/^https?:$/.test(url.protocol) || url.search || url.hash) refuse(usage);
  if (url.protocol === 'http:' && !isLoopback(url)) refuse('plain HTTP is for this machine only: use https://');
  return {
    url: new URL(url.origin),
    registry: registryOf(url.host) ?? refuse(usage),
    repository: url.pathname.replace(/^\/(v2(\/|$))?|\/+$/g, ''),
    mayBePlain: !hasScheme && isLoopback(url),
    mirrorOf: registryOf(of.trim()) ?? refuse(usage),
  };
}

/** In the order to try them. */
export function endpointsFor({ registry, repository }: Reference, mirrors: readonly Mirror[]): Endpoint[] {
  const url = new URL(`https://${registry === DOCKER_HUB ? 'registry-1.docker.io' : registry}`);
  return [
    ...mirrors
      .filter(({ mirrorOf }) => mirrorOf === registry)
      .map((mirror) => ({ ...mirror, repository: [mirror.repository, repository].filter(Boolean).join('/') })),
    { url, registry, repository, mayBePlain: isLoopback(url) },
  ];
}
