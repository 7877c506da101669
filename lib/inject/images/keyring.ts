import type { Environment } from '../../config/environment.js';
import { askHelper } from './credential-helper.js';
import { type Credentials, SECRET_CACHE_BYTES, SECRET_TTL_MS } from './credentials.js';
import { type Logins, readDockerConfig } from './docker-config.js';
import type { Endpoint } from './endpoints.js';
import { entriesFor, entryForRegistry, usualKey } from './login-keys.js';
import { DOCKER_HUB } from './reference.js';
import { SharedCache } from './shared-cache.js';

type Choices = [Credentials, ...Credentials[]];

/** Chooses where to look for a login as Docker does, and among the keys there as the kubelet does. */
export class Keyring {
  /** A helper may be slow or ask for a passphrase, so the repositories of one registry share its answer. */
  readonly #answers = new SharedCache<Credentials>(SECRET_CACHE_BYTES);

  constructor(private readonly env: Environment) {}

  /** In the order to try them. All come from one place. */
  async find({ registry, repository }: Endpoint, signal: AbortSignal): Promise<Choices> {
    const { inVariable, inFile, credHelpers, credsStore } = await readDockerConfig(this.env);
    const among = (logins: Logins): Choices | undefined => {
      const [first, ...more] = entriesFor(registry, repository, logins)
        .map(([, login]) => login)
        .filter(({ type }) => type !== 'none');
      return first && [first, ...more];
    };
    const fromVariable = among(inVariable);
    if (fromVariable) return fromVariable;

    const helper = entryForRegistry(registry, credHelpers)?.[1] ?? credsStore;
    // A helper knows a login by the key that `docker login` left in the file.
    const server = (registry !== DOCKER_HUB && entryForRegistry(registry, inFile)?.[0]) || usualKey(registry);
    const fromHelper: Credentials = helper ? await this.#ask(helper, server, signal) : { type: 'none' };
    return fromHelper.type === 'none' ? (among(inFile) ?? [fromHelper]) : [fromHelper];
  }

  #ask(helper: string, server: string, signal: AbortSignal): Promise<Credentials> {
    return this.#answers.get(`${helper} ${server}`, SECRET_TTL_MS, signal, (shared) =>
      askHelper(helper, server, this.env, shared),
    );
  }
}
