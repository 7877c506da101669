import { Document, isScalar, visit } from 'yaml';
import type { Environment } from '../../config/environment.js';
import { printable } from '../../log/text.js';
import { type InjectOptions, openImageLookup } from '../options.js';
import type { OwnExecutable } from './delivery.js';
import { readImages } from './images.js';
import { type ComposeInput, loadProject } from './load.js';
import { type Override, planOverride } from './plan.js';
import { readRequest } from './request.js';

const HEADER = `# Made by epitaph inject. Give it to docker compose as the last -f.
# Make it again when the services change, or an image's ENTRYPOINT, CMD, STOPSIGNAL or HEALTHCHECK does.
`;

/** Gives an override file. Throws a `UsageError` at the first thing that would not work. */
export async function injectCompose(
  input: ComposeInput,
  options: InjectOptions,
  env: Environment,
  own: OwnExecutable | undefined,
): Promise<{ text: string; warnings: string[] }> {
  const warnings = new Set<string>();
  const warn = (message: string): void => void warnings.add(message);
  const registry = await openImageLookup(options, env);
  const project = await loadProject(input, env);
  const request = readRequest(project, options.settings, warn);
  const images = await readImages(project, request.wrapped, env, registry?.resolve);
  const override = planOverride(project, request, images, own, warn);
  const isMounted = request.settings.image.length + request.settings.executable.length === 0;
  if (isMounted && /^(ssh|tcp):/.test(env.DOCKER_HOST ?? '')) {
    warn('DOCKER_HOST names an engine that may not see the executable on this machine: give --image');
  }
  return { text: formatOverride(override), warnings: [...warnings] };
}

export function formatOverride(override: Override): string {
  // YAML 1.1 puts quotes round `no` and `1:30`, which some readers would not take for text.
  const document = new Document(override, { version: '1.1', aliasDuplicateObjects: false });
  visit(document, {
    Pair(_, { key, value }) {
      const isWords = isScalar(key) && (key.value === 'entrypoint' || key.value === 'command');
      if (isWords && value && typeof value === 'object' && 'items' in value) Object.assign(value, { flow: true });
    },
    Scalar(_, scalar) {
      if (typeof scalar.value === 'string' && printable(scalar.value) !== scalar.value) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
  return HEADER + text.split('\n').map(printable).join('\n');
}
