// The page of a server that wants an API key is at /KEY and /KEY/.
import { addr, rest, withPage } from './chromium.js';

await withPage({}, async (page) => {
  for (const path of [rest[0], `${rest[0]}/`]) {
    await page.goto(`http://${addr}/${path}`);
    await page.locator('#chart-value').getByText('10,000 ETH').waitFor();
  }
});
