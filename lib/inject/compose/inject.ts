import { UsageError } from '../../log/errors.js';
import type { Host } from '../../process/host.js';
import { type InjectOptions, openImageLookup } from '../options.js';
import { ownExecutable } from './delivery.js';
import { askEngine, checkCompose } from './docker.js';
import { formatOverride } from './format.js';
import { readImages } from './images.js';
import { type ComposeInput, loadProject } from './load.js';
import { planOverride } from './plan.js';
import { readRequest } from './request.js';
import { collectWarnings } from './service.js';

const HEADER =
  '# Made by epitaph inject. Give it to docker compose as the last -f, and make it again when the services change.\n';

/** Gives an override file. Throws a `UsageError` at the first thing that would not work. */
export async function injectCompose(
  input: ComposeInput,
  options: InjectOptions,
  host: Host,
): Promise<{ text: string; warnings: string[] }> {
  const { env } = host;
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
    readImages(project, request.members, env, registry?.resolve),
  ]);
  const { warn, lines } = collectWarnings();
  const existing = { unwrapped: new Set<string>(), initless: new Set<string>(), staying: new Set<string>() };
  const circumstances = { isSaved: true, isFollowed: false, engine, own: ownExecutable(host), images, existing, warn };
  const { override, wrapped } = planOverride(request, circumstances);
  const isMounted = wrapped.length > 0 && request.settings.image.length + request.settings.executable.length === 0;
  if (isMounted && /^(ssh|tcp):/.test(env.DOCKER_HOST ?? '')) {
    warn('DOCKER_HOST names an engine that may not see the executable on this machine: give --image');
  }
  return { text: HEADER + formatOverride(override), warnings: lines() };
}
