# Each topic is {slug, title, description, parents}. One that only pages name exists too.
topics: []
