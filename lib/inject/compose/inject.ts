// `epitaph inject` for compose files: plans an override to be saved, and writes it as YAML.
import { statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Document, isCollection, isScalar, visit } from 'yaml';
import { UsageError } from '../../log/errors.js';
import { printable } from '../../log/text.js';
import type { Host } from '../../process/host.js';
import { type InjectOptions, openImageLookup } from '../settings.js';
import { ownExecutable } from './delivery.js';
import { askEngine, checkCompose, readImages } from './docker.js';
import { type ComposeInput, loadProject, refusePipes } from './load.js';
import { type Override, planOverride } from './plan.js';
import { readRequest } from './request.js';
import { collectWarnings } from './unit.js';

const HEADER =
  '# Made by epitaph inject. Give it to docker compose as the last -f, and make it again when the services change.\n';

/** Returns the text of an override file. Throws a `UsageError` at the first thing that would not work. */
export async function injectCompose(
  input: ComposeInput,
  options: InjectOptions,
  host: Host,
): Promise<{ text: string; warnings: string[] }> {
  const { env } = host;
  refusePipes(input.files);
  const registry = await openImageLookup(options, env);
  await checkCompose(env);
  const project = await loadProject(input, env);
  const request = readRequest(project, options.settings);
  if (!request) {
    const names = Object.keys(project.resolved.services ?? {}).sort();
    throw new UsageError(
      `${project.label}: say which services do the work, with --keystones or x-epitaph: choose from ${names.join(', ')}`,
    );
  }
  const [engine, images] = await Promise.all([
    askEngine(env),
    readImages(project, request.included, env, registry?.resolve),
  ]);
  const { warn, lines } = collectWarnings();
  const context = { isSaved: true, isFollowed: false, engine, own: ownExecutable(host), images, warn };
  const { override, wrapped } = planOverride(request, context);
  const isMounted = wrapped.length > 0 && request.settings.image.length + request.settings.executable.length === 0;
  if (isMounted && /^(ssh|tcp):/.test(env.DOCKER_HOST ?? '')) {
    warn('DOCKER_HOST names an engine that may not see the executable on this machine: give --image');
  }
  return { text: HEADER + formatOverride(override), warnings: [...unreadOverrides(input.files), ...lines()] };
}

/** Compose reads compose.override.yaml by itself only without -f. If it is empty, our output is going into it. */
function unreadOverrides(files: readonly string[]): string[] {
  const [first = ''] = files;
  const stem = /^((?:docker-)?compose)\.ya?ml$/.exec(basename(first))?.[1];
  if (!stem || files.length > 1) return [];
  return ['yaml', 'yml']
    .map((extension) => join(dirname(first), `${stem}.override.${extension}`))
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.size)
    .map((file) => `${file} was not read, nor does compose read it once it is given -f: give it to both if you use it`);
}

type Keys = Record<string, unknown>;

const ON_ONE_LINE = ['entrypoint', 'command', 'profiles', 'healthcheck', 'deploy', 'build'];

/** Keeps the YAML short: whatever several services share is written once, under an anchor. */
export function formatOverride({ services, volumes }: Override): string {
  // Copying through JSON drops undefined values, and unshares objects so that only the anchors chosen below are
  // written.
  const all = JSON.parse(JSON.stringify(services)) as Record<string, Keys>;
  const names = Object.keys(all);
  const list = Object.values(all);
  const anchors = new Map<string, unknown>();
  for (const keys of list.filter((service) => service.volumes)) {
    const text = JSON.stringify(keys.volumes);
    keys.volumes = anchors.get(text) ?? keys.volumes;
    anchors.set(text, keys.volumes);
  }
  const wrapped = list.filter((keys) => keys.environment);
  const variables = factorOut(wrapped.map((keys) => keys.environment as Keys));
  wrapped.forEach((keys, place) => (keys.environment = variables[place]));
  const added = names.filter((name) => all[name]?.attach === false);
  factorOut(added.map((name) => all[name] ?? {})).forEach((keys, place) => (all[added[place] ?? ''] = keys));

  // YAML 1.1 has merge keys. It also quotes `no` and `1:30`, which some readers would not take for strings.
  const document = new Document({ services: all, volumes }, { version: '1.1', anchorPrefix: 'shared' });
  visit(document, {
    Collection(_, node, path) {
      const keys = path.flatMap((step) => ('key' in step && isScalar(step.key) ? String(step.key.value) : []));
      const [key = '', parent = ''] = keys.filter((name, place) => place > 1 && name !== '<<').reverse();
      const isMount = key === 'volumes' && isCollection(path.at(-1));
      if (ON_ONE_LINE.includes(key) || parent === 'depends_on' || isMount) node.flow = true;
    },
    Scalar(_, scalar) {
      if (typeof scalar.value === 'string' && printable(scalar.value) !== scalar.value) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
  return text.split('\n').map(printable).join('\n');
}

/** Moves the entries that all of the mappings share under one merge key. */
function factorOut(mappings: readonly Keys[]): readonly Keys[] {
  const isShared = ([key, value]: [string, unknown]): boolean =>
    key !== 'volumes' && mappings.every((other) => isDeepStrictEqual(other[key], value));
  const shared = Object.fromEntries(Object.entries(mappings[0] ?? {}).filter(isShared));
  if (mappings.length < 2 || Object.keys(shared).length < 2) return mappings;
  return mappings.map((keys) => ({
    '<<': shared,
    ...Object.fromEntries(Object.entries(keys).filter((entry) => !isShared(entry))),
  }));
}
