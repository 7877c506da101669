// Tells a one-off container of `compose run` from the service's own container. Compose gives both the same variables.
import { Resolver } from 'node:dns/promises';
import { fstatSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { isatty } from 'node:tty';
import type { Settings } from '../config/options.js';
import { attempt } from '../log/errors.js';
import type { Host } from '../process/host.js';
import type { Checkpoint } from './checkpoint.js';

/** Docker has a name server at this address in every container on a compose network. */
const DOCKER_DNS = '127.0.0.11';

export async function isOneOff({ 'one-off': how, name }: Settings, { recovery }: Host): Promise<boolean> {
  if (how === 'yes' || name === undefined) return how === 'yes';
  // The init may have closed stdin by now, but the first supervisor took a name only if this is a service.
  const inherited = recovery?.checkpoint as Checkpoint | undefined;
  if (inherited) return inherited.claim === undefined;

  const container = how === 'stdin' ? undefined : await askContainerName();
  // `compose run` keeps stdin open unless it is told not to, and a service gets /dev/null.
  if (container === undefined) return isatty(0) || !fstatSync(0).isCharacterDevice();
  // Compose joins the parts of a name with _ under --compatibility.
  const normalize = (text: string): string => text.toLowerCase().replaceAll('_', '-');
  const [found, expected] = [normalize(container), normalize(how.slice('ask:'.length))];
  return !(found.startsWith(expected) && /^(-\d+)?\./.test(found.slice(expected.length)));
}

/** Returns CONTAINER.NETWORK: shop-db-1.shop_default for a service, or shop-db-run-4f2a.shop_default for a one-off. */
async function askContainerName(): Promise<string | undefined> {
  const addresses = Object.values(attempt(networkInterfaces) ?? {}).flat();
  const own = addresses.find((one) => one?.family === 'IPv4' && !one.internal);
  if (!own) return undefined;
  const resolver = new Resolver({ timeout: 2000, tries: 2 });
  resolver.setServers([DOCKER_DNS]);
  // `reverse` would answer from /etc/hosts, which has only the container's id.
  const question = `${own.address.split('.').reverse().join('.')}.in-addr.arpa`;
  const [name] = await resolver.resolvePtr(question).catch(() => []);
  return name;
}
