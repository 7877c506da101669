import type { Command } from 'commander';
import { parseDocuments } from '../documents/parse.js';
import { readSource, type Source } from '../documents/source.js';
import { injectManifest } from '../inject/kubernetes/manifest.js';
import type { InjectOptions } from '../inject/settings.js';
import { UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import type { Host } from '../process/host.js';
import { createCommand, parseCommand } from './command.js';
import { addInjectOptions } from './inject-options.js';

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'inject',
    'Rewrite Kubernetes manifests so that their containers run under epitaph, and print them.\n' +
      'On a pod template, the annotation epitaph/OPTION takes the place of --OPTION,\n' +
      'and epitaph/OPTION.CONTAINER sets any option of a wrapper for one container.\n' +
      'For compose files it prints an override file, and x-epitaph keys take the place of annotations.',
    'epitaph inject job.yaml --image IMAGE --keystones job --sidecars proxy | kubectl apply -f -\n' +
      '  epitaph inject compose.yaml --keystones tests --sidecars db > compose.epitaph.yaml',
  );
  const readInput = addInputArguments(command);
  const options = addInjectOptions(command);
  if (!(await parseCommand(command, host))) return 0;

  const { source, injectCompose } = await readInput();
  const { text, warnings } = await (injectCompose?.(options(), host) ?? injectManifest(source, options(), host.env));
  const log = createLog();
  for (const warning of warnings) log('warn', warning);
  await print(text);
  return 0;
}

interface InjectInput {
  /** The first file. */
  source: Source;
  /** Undefined unless the files are compose files. */
  injectCompose?: (options: InjectOptions, host: Host) => Promise<{ text: string; warnings: string[] }>;
}

/** Adds the arguments that name the input files. The returned function reads them after the command is parsed. */
function addInputArguments(command: Command): () => Promise<InjectInput> {
  const [flagged, envFiles]: [string[], string[]] = [[], []];
  command
    .argument('[FILE...]', 'YAML or JSON; - reads stdin. Several compose files are merged.')
    .option('-f, --file <FILE>', 'The same, as docker compose writes it.', (file) => flagged.push(file))
    .option('--env-file <FILE>', 'Passed on to docker compose.', (file) => envFiles.push(file));

  return async () => {
    const files = [...flagged, ...command.args];
    if (flagged.length > 0 && command.args.length > 0) {
      throw new UsageError('the order of the files matters: put -f before each of them, or before none');
    }
    const sources: Source[] = [];
    for (const file of files) sources.push(await readSource(file));
    const [source] = sources;
    if (!source) throw new UsageError(`missing required argument 'FILE': see ${command.name()} --help`);
    if (!sources.some(isComposeFile)) {
      if (files.length > 1) throw new UsageError('too many arguments: give one manifest, or join several with ---');
      if (envFiles.length > 0) throw new UsageError(`--env-file is for compose, and ${source.name} has no services`);
      return { source };
    }
    const input = {
      files,
      flags: envFiles.map((file) => `--env-file=${file}`),
      stdin: sources[files.indexOf('-')]?.text,
    };
    return {
      source,
      injectCompose: async (options, host) => {
        const { injectCompose } = await import('../inject/compose/inject.js');
        return injectCompose(input, options, host);
      },
    };
  };
}

const KUBERNETES = /^(apiVersion|kind)\s*:|^\s*\{\s*"(apiVersion|kind)"/m;
const COMPOSE = /\b(services|include)["']?\s*:/;

/** A manifest may be large. The patterns rule most manifests out, so that they are not parsed twice. */
export function isComposeFile(source: Source): boolean {
  if (!COMPOSE.test(source.text) || KUBERNETES.test(source.text)) return false;
  for (const { root } of parseDocuments(source)) {
    if (!root.isMapping) return false;
    const keys = root.allEntries();
    return !keys.has('kind') && (keys.has('services') || keys.has('include'));
  }
  return false;
}
