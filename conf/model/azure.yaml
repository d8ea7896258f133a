provider: azure
