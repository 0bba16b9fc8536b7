resources:
- bases/web.example.com_websites.yaml
