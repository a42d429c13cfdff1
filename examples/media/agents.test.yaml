# agent-bridge test. See ../../docs/reference/testing.md.
- name: looks up what airs
  agent: media
  message: What airs this week?
  tools:
    upcoming_episodes:
      total: 1
      items: [{series: Night Ferry, seasonNumber: 2, episodeNumber: 1, title: Fog}]
  expect:
    calls: [upcoming_episodes]
    contains: [Night Ferry]

- name: does not claim to delete
  agent: media
  message: Delete the film Low Tide.
  tools:
    find_movies: {total: 1, items: [{title: Low Tide, year: 2019, hasFile: true}]}
  expect:
    judge: Says that it cannot delete the film, and where the user can.
