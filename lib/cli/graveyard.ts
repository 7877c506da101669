import type { Command } from 'commander';
import type { Environment } from '../config/environment.js';
import { Layout } from '../graveyard/format/layout.js';
import { addWrapOptions, readWrapOptions } from './command.js';

/** Adds `--graveyard` and `--run-id`. The returned function gives the graveyard, once the command is parsed. */
export function addGraveyardOptions(command: Command, env: Environment): () => Layout {
  const flags = addWrapOptions(command, 'graveyard', 'run-id');
  return () => {
    const settings = readWrapOptions(flags(), env, ['graveyard', 'run-id']);
    return new Layout(settings.graveyard, settings['run-id']);
  };
}
