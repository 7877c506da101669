import { statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Command } from 'commander';
import { readSource, type Source } from '../documents/source.js';
import { isComposeFile } from '../inject/compose/recognise.js';
import type { InjectOptions } from '../inject/options.js';
import { UsageError } from '../log/errors.js';
import type { Host } from '../process/host.js';

export interface InjectInput {
  /** The first file. */
  source: Source;
  /** Undefined unless they are compose files. */
  injectCompose?: (options: InjectOptions, host: Host) => Promise<{ text: string; warnings: string[] }>;
}

/** Adds the arguments that name the input. The returned function reads it, once the command is parsed. */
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
    const pipe = files.find((file) => file !== '-' && !statSync(file).isFile());
    if (pipe) throw new UsageError(`${pipe} can be read only once: give a file, or - for stdin`);
    const input = {
      files,
      flags: envFiles.map((file) => `--env-file=${file}`),
      stdin: sources[files.indexOf('-')]?.text,
    };
    return {
      source,
      injectCompose: async (options, host) => {
        const { injectCompose } = await import('../inject/compose/inject.js');
        const { text, warnings } = await injectCompose(input, options, host);
        return { text, warnings: [...forgottenOverride(files), ...warnings] };
      },
    };
  };
}

/** Compose reads compose.override.yaml by itself only when it is given no -f. An empty one is where our output is going. */
function forgottenOverride(files: readonly string[]): string[] {
  const [first = ''] = files;
  const stem = /^((?:docker-)?compose)\.ya?ml$/.exec(basename(first))?.[1];
  if (!stem || files.length > 1) return [];
  return ['yaml', 'yml']
    .map((extension) => join(dirname(first), `${stem}.override.${extension}`))
    .filter((file) => statSync(resolve(file), { throwIfNoEntry: false })?.size)
    .map((file) => `${file} was not read, nor does compose read it once it is given -f: give it to both if you use it`);
}
