import { readValue } from '../config/settings.js';
import { registryOf } from '../inject/images/reference.js';
import { checkOptions, type ImageLookup, type InjectOptions } from '../inject/settings.js';
import { followCertificate, type KeyPair } from '../inject/webhook/certificate.js';
import type { Address } from '../inject/webhook/listen.js';
import { serveMetrics } from '../inject/webhook/metrics-server.js';
import { Metrics } from '../inject/webhook/metrics.js';
import { WebhookServer } from '../inject/webhook/server.js';
import { UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import type { Host } from '../process/host.js';
import { BadValue, parseDuration, parseInterval, parsePath } from '../values/basic.js';
import { withoutBrackets } from '../values/hosts.js';
import { signalName, SIGNALS } from '../values/signals.js';
import { addWrapOptions, createCommand, LOG_OPTIONS, parseCommand, readList, readWrapOptions } from './command.js';
import { addInjectOptions } from './inject-options.js';
import { onFatalSignal } from './interrupt.js';

const TAG_TTL = '1m';

interface Flags {
  listen: string;
  metricsListen?: string;
  tlsCert: string;
  tlsKey: string;
  drainDelay: string;
  allowRegistry?: string[];
  tagTtl?: string;
}

export const handlesSignals = true;

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'webhook',
    'Serve a Kubernetes admission webhook that does to each new pod what `epitaph inject` does to a manifest.\n' +
      'Only a pod with an epitaph/ annotation is changed, and epitaph/OPTION takes the place of --OPTION.',
    'epitaph webhook --image IMAGE --listen :8443 --tls-cert tls.crt --tls-key tls.key',
  )
    .option('--listen <[HOST]:PORT>', 'Where to serve HTTPS.', ':8443')
    .option('--metrics-listen <[HOST]:PORT>', 'Where to serve /metrics over plain HTTP as well.')
    .requiredOption('--tls-cert <FILE>', 'The certificate, in PEM. It is read again when it changes.')
    .requiredOption('--tls-key <FILE>', 'Its key.')
    .option('--drain-delay <DURATION>', 'How long to serve on after TERM.', '5s');
  const injectOptions = addInjectOptions(command);
  command
    .option(
      '--allow-registry <HOSTS>',
      'The registries that --resolve-images may contact.',
      (text, earlier?: string[]) => [...(earlier ?? []), text],
    )
    .option('--tag-ttl <DURATION>', `How long to remember what a tag names. (default: "${TAG_TTL}")`);
  const logFlags = addWrapOptions(command, ...LOG_OPTIONS);
  if (!(await parseCommand(command, host))) return 0;

  const [flags, options] = [command.opts<Flags>(), injectOptions()];
  const { settings } = options;
  checkOptions(options);
  if (settings.image.length + settings.executable.length === 0) {
    throw new UsageError('the epitaph image is not known: give --image');
  }
  const address = readValue('--listen', flags.listen, parseAddress);
  const metricsAddress =
    flags.metricsListen === undefined ? undefined : readValue('--metrics-listen', flags.metricsListen, parseAddress);
  const drainDelay = readValue('--drain-delay', flags.drainDelay, parseDelay);
  const files = {
    cert: readValue('--tls-cert', flags.tlsCert, parsePath),
    key: readValue('--tls-key', flags.tlsKey, parsePath),
  };
  const logSettings = readWrapOptions(logFlags(), host.env, LOG_OPTIONS).settings;
  const log = createLog({ level: logSettings['log-level'], format: logSettings['log-format'] });

  const metrics = new Metrics();
  const images = await openImages(options, flags, host);
  const server = new WebhookServer({ settings, images: images && metrics.countingLookups(images) }, metrics, log);
  const stopped = new AbortController();
  const useCertificate = (pair: KeyPair, end: Date): void => {
    server.useCertificate(pair);
    metrics.noteExpiry(end);
  };
  await followCertificate(files, useCertificate, log, stopped.signal);
  if (metricsAddress) await serveMetrics(metrics, metricsAddress, log);
  await server.listen(address);

  const signal = await new Promise<number>((resolve) => onFatalSignal(host, resolve));
  log('info', `got ${signalName(signal)}: finishing the requests that still come`);
  // Only TERM comes from Kubernetes, and nobody wants to wait after a Ctrl-C.
  await server.drain(signal === SIGNALS.SIGTERM ? drainDelay : 0);
  stopped.abort();
  return 0;
}

async function openImages(
  options: InjectOptions,
  { allowRegistry, tagTtl }: Flags,
  { env }: Host,
): Promise<ImageLookup | undefined> {
  if (!options.resolveImages) {
    const unused = allowRegistry ? '--allow-registry' : tagTtl !== undefined && '--tag-ttl';
    if (unused) throw new UsageError(`${unused} has no effect alone: give --resolve-images as well`);
    return undefined;
  }
  if (!allowRegistry) {
    throw new UsageError('--resolve-images needs --allow-registry as well, to say which hosts a pod may send us to');
  }
  const allowedRegistries = readList('--allow-registry', allowRegistry, parseRegistry);
  const tagTtlMs = Math.ceil(readValue('--tag-ttl', tagTtl ?? TAG_TTL, parseInterval));
  const { openRegistries } = await import('../inject/webhook/registries.js');
  return openRegistries(options, { allowedRegistries, tagTtlMs }, env);
}

function parseAddress(text: string): Address {
  const [, host, port] = /^(?:(\[[\da-f:.]+\]|[\w.-]*):)?(\d{1,5})$/i.exec(text) ?? [];
  if (!(Number(port) < 2 ** 16)) throw new BadValue('an address such as :8443 or 127.0.0.1:8443');
  return { host: host ? withoutBrackets(host) : undefined, port: Number(port) };
}

function parseDelay(text: string): number {
  const delay = parseDuration(text);
  if (delay === 'never' || delay > 3_600_000) throw new BadValue('a duration of up to 1h, such as 5s');
  return delay;
}

function parseRegistry(text: string): string {
  const registry = registryOf(text.replace(/^https:\/\/|\/$/g, ''));
  if (!registry) throw new BadValue('HOST or HOST:PORT, such as docker.io or ghcr.io');
  return registry;
}
