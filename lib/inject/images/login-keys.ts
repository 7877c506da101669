// What the keys of a Docker config stand for, by the kubelet's rules.
import { DOCKER_HUB, registryOf } from './reference.js';

/** What `docker login` files Docker Hub under. */
const HUB_KEY = 'https://index.docker.io/v1/';
/** A key may be a URL: `https://ghcr.io/v2/team` stands for `ghcr.io/team`. */
const KEY = /^(?:https?:\/\/)?([^/]*)(?:\/v[12](?=\/|$))?\/?(.*)$/s;

type Entry<Item> = [key: string, item: Item];

/** The key that `docker login` writes. */
export function usualKey(registry: string): string {
  return registry === DOCKER_HUB ? HUB_KEY : registry;
}

/** Those that cover a repository. Backward order puts a longer path before a shorter one, and a name before a `*`. */
export function entriesFor<Item>(registry: string, repository: string, items: Record<string, Item>): Entry<Item>[] {
  const isUsual = (key: string): number => Number(key === usualKey(registry));
  return Object.entries(items)
    .map((entry) => ({ entry, ...scopeOf(entry[0]) }))
    .filter(({ host, path }) => covers(host, registry) && repository.startsWith(path))
    .sort((a, b) => compare(b.host, a.host) || compare(b.path, a.path) || isUsual(b.entry[0]) - isUsual(a.entry[0]))
    .map(({ entry }) => entry);
}

/** Helpers are Docker's, which knows neither paths nor wildcards. */
export function entryForRegistry<Item>(registry: string, items: Record<string, Item>): Entry<Item> | undefined {
  return entriesFor(registry, '', items).find(([key]) => !key.includes('*'));
}

function scopeOf(key: string): { host: string; path: string } {
  const [, host = '', path = ''] = KEY.exec(key) ?? [];
  return { host: registryOf(host) ?? host.toLowerCase(), path };
}

/** A `*` stays within one part of the name, and is never the port. */
function covers(host: string, registry: string): boolean {
  if (/:.*\*/.test(host)) return false;
  return new RegExp(`^${host.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '[^.:]*')}$`).test(registry);
}

function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
