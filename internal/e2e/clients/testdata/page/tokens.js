// A server with no account changes still has the transfers of tokens, and the page says what is missing.
import { rest, withPage } from '../chromium.js';
import { open, shows } from './visit.js';

await withPage({}, async (page) => {
  await open(page, `watch=${rest[0]}`);
  await shows(page, '.sentence', /^Received 5 of token .*not checked against the token's balances$/);
  await shows(page, '#notices', 'no account changes, and so no transfers of ether');
  await open(page, `watch=${rest[0]}&show=transfers`);
  await shows(page, '#notices', 'Only transfers of tokens are shown');
});
