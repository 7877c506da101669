import type { Command } from 'commander';
import type { Environment } from '../config/environment.js';
import { readSettings } from '../config/settings.js';
import { Layout } from '../graveyard/layout.js';
import { UsageError } from '../log/errors.js';
import { addWrapOptions } from './command.js';

/** Adds `--graveyard` and `--run-id`. The returned function gives the graveyard, once the command is parsed. */
export function addGraveyardOptions(command: Command, env: Environment): () => Layout {
  const flags = addWrapOptions(command, 'graveyard', 'run-id');
  return () => {
    const { settings, problems } = readSettings(flags(), env, ['graveyard', 'run-id']);
    if (problems[0] !== undefined) throw new UsageError(problems[0]);
    return new Layout(settings.graveyard, settings['run-id']);
  };
}
