// Reads the files that `inject` is given, and tells compose files from Kubernetes manifests.
import type { Command } from 'commander';
import { parseDocuments } from '../documents/parse.js';
import { readSource, type Source } from '../documents/source.js';
import type { InjectOptions } from '../inject/options.js';
import { UsageError } from '../log/errors.js';
import type { Host } from '../process/host.js';

interface InjectInput {
  /** The first file. */
  source: Source;
  /** Undefined unless the files are compose files. */
  injectCompose?: (options: InjectOptions, host: Host) => Promise<{ text: string; warnings: string[] }>;
}

/** Adds the arguments that name the input files. The returned function reads them after the command is parsed. */
export function addInputArguments(command: Command): () => Promise<InjectInput> {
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
